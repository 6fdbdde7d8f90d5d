"""Trains the tagger for names and street addresses, and writes it and its lexicon to models/heads.

    pip install -e . -r models/redaction/requirements.txt
    python models/redaction/train.py DATA_DIRECTORY ENCODER_DIRECTORY

Sentences: MASSIVE (Amazon, CC-BY-4.0); CLINC150 (Larson et al., CC-BY-3.0); presidio-research (Microsoft,
MIT; identities CC-BY-SA-3.0); Weibo NER (Peng and Dredze, CC-BY-SA-3.0); Python's reference manual (PSF);
and the model-written templates beside this file.
Word lists: Faker, Mimesis and jieba (MIT); the US census of 1990 through `names` (public domain); GeoNames
(CC-BY-4.0); wordfreq (Robyn Speer, CC-BY-SA-4.0); the vocabulary of bert-base-cased (Google, Apache-2.0).
The weights and the lexicon are therefore shared under CC-BY-SA-4.0.
"""

import argparse
import random
import re
from pathlib import Path

import numpy as np
import torch
from examples import generate_sentences
from synthetic_data import OTHER, UNKNOWN, Segments, flip_coin
from torch import Tensor, nn

from gateway.core.resources import RESOURCE_DIRECTORY
from gateway.llm.embedding_model import EmbeddingModel
from gateway.privacy.redaction import tagger
from gateway.privacy.redaction.lexicon import LEXICON_FILE, Lexicon, write_lexicon
from gateway.privacy.redaction.text import NormalizedText, Span

EPOCHS = 6
BATCH_UNITS = 900
SPELLING_EMBEDDING_SIZE, HIDDEN_SIZE, LSTM_SIZE = 24, 160, 96
Example = tuple[Tensor, Tensor, Tensor, Tensor]  # states, spellings, traits, labels


class TaggerNetwork(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.spelling_embedding = nn.Embedding(tagger.SPELLING_ROWS, SPELLING_EMBEDDING_SIZE)
        nn.init.normal_(self.spelling_embedding.weight, std=0.05)
        self.projection = nn.Linear(
            EmbeddingModel.DIMENSIONS + SPELLING_EMBEDDING_SIZE + tagger.TRAIT_COUNT, HIDDEN_SIZE
        )
        self.lstm = nn.LSTM(
            HIDDEN_SIZE, LSTM_SIZE, num_layers=2, batch_first=True, bidirectional=True, dropout=0.1
        )
        self.output = nn.Linear(2 * LSTM_SIZE + HIDDEN_SIZE, len(tagger.LABELS))

    def forward(self, states: Tensor, spellings: Tensor, traits: Tensor) -> Tensor:
        spelling_vectors = self.spelling_embedding(spellings).sum(dim=2)
        if self.training:
            # Drop out each feature group, so that the network also learns to detect names from context.
            def sample_mask(keep_probability: float) -> Tensor:
                return torch.rand(*states.shape[:2], 1) < keep_probability

            unit_mask = sample_mask(0.95)
            spelling_vectors = spelling_vectors * sample_mask(0.65) * unit_mask
            states = states * sample_mask(0.92) * unit_mask
            states = states * (torch.rand(len(states), 1, states.shape[2]) < 0.85) / 0.85
            traits[..., tagger.NAME_LIST_COLUMNS] *= sample_mask(0.85) * unit_mask
            traits[..., tagger.CASE_COLUMNS] *= torch.rand(len(traits), 1, 1) < 0.5
        hidden = self.projection(torch.cat([states, spelling_vectors, 2 * traits], dim=2)).relu()
        scores = self.output(torch.cat([self.lstm(hidden)[0], hidden], dim=2))
        return scores if self.training else scores.softmax(dim=2)


def simulate_asr(segments: Segments) -> Segments:
    """Randomly drop punctuation, or add sentence case and a final mark, as ASR engines do."""
    if flip_coin(0.15):
        return [(re.sub(r"[,.?!:，。]", "", text), label) for text, label in segments]
    segments = [segment for segment in segments if segment[0]]
    if flip_coin(0.4) and segments[-1][0][-1].isalnum():
        segments = [*segments, (random.choice("..?" if segments[-1][0].isascii() else "。.?"), OTHER)]
    if flip_coin(0.6):
        segments = [(segments[0][0][0].upper() + segments[0][0][1:], segments[0][1]), *segments[1:]]
    return segments


def encode_example(segments: Segments, encoder: EmbeddingModel, lexicon: Lexicon) -> Example | None:
    text = "".join(text for text, _ in segments)
    character_labels = [label for text, label in segments for _ in text]
    normalized = NormalizedText(text)
    if not (window := tagger.split_units(normalized)[: tagger.WINDOW_UNITS]):
        return None
    labels = [character_labels[normalized.to_source_span(Span(*unit, "")).start] for unit in window]
    return (
        torch.from_numpy(tagger.compute_states(encoder, normalized, window)).half(),
        torch.from_numpy(tagger.hash_spellings(normalized, window)),
        torch.from_numpy(tagger.compute_traits(lexicon, normalized, window)).half(),
        torch.tensor(labels),
    )


def build_batches(examples: list[Example]) -> list[list[Example]]:
    """Batch examples of equal length, so that no padding is needed."""
    batches: list[list[Example]] = []
    for example in sorted(examples, key=lambda example: (len(example[3]), random.random())):
        length = len(example[3])
        if not batches or len(batches[-1][0][3]) != length or len(batches[-1]) * length >= BATCH_UNITS:
            batches.append([])
        batches[-1].append(example)
    random.shuffle(batches)
    return batches


def train_network(examples: list[Example]) -> TaggerNetwork:
    network = TaggerNetwork()
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.05, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimiser, 4e-3, EPOCHS * len(build_batches(examples)), pct_start=0.1
    )
    for epoch in range(EPOCHS):
        losses = []
        for batch in build_batches(examples):
            states, spellings, traits, labels = map(torch.stack, zip(*batch, strict=True))
            scores = network(states.float(), spellings, traits.float()).flatten(0, 1)
            loss = nn.functional.cross_entropy(
                scores, labels.flatten(), ignore_index=UNKNOWN, reduction="sum"
            )
            optimiser.zero_grad()
            (loss / BATCH_UNITS).backward()
            nn.utils.clip_grad_norm_(network.parameters(), 1.0)
            optimiser.step()
            schedule.step()
            losses.append(loss.item() / BATCH_UNITS)
        print(f"epoch {epoch + 1}: loss {np.mean(losses):.4f}", flush=True)
    return network.eval()


def save_model(network: TaggerNetwork, lexicon: Lexicon, example: Example, output_directory: Path) -> None:
    names = ["states", "spellings", "traits"]
    inputs = (example[0][None].float(), example[1][None], example[2][None].float())
    axes = {name: {1: "units"} for name in names}
    output_directory.mkdir(parents=True, exist_ok=True)
    torch.onnx.export(
        network,
        inputs,
        output_directory / tagger.TAGGER_FILE,
        input_names=names,
        dynamic_axes=axes,
        dynamo=False,
    )
    write_lexicon(lexicon, output_directory / LEXICON_FILE)


def main() -> None:
    parser = argparse.ArgumentParser(description="Train the tagger for names and street addresses.")
    parser.add_argument("data", type=Path)
    parser.add_argument("encoder", type=Path)
    parser.add_argument("--out", type=Path, default=RESOURCE_DIRECTORY / "models/heads")
    parser.add_argument(
        "--strict",
        action="store_true",
        help="for measuring: also leave out the dev part, and every name of both parts",
    )
    arguments = parser.parse_args()
    torch.manual_seed(0)
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)

    sentences, lexicon = generate_sentences(arguments.data, strict=arguments.strict)
    print(f"{len(sentences)} sentences, {len(lexicon.flags)} words in the lexicon", flush=True)
    encoder = EmbeddingModel(arguments.encoder)
    examples = [
        example
        for segments in sentences
        if (example := encode_example(simulate_asr(segments), encoder, lexicon))
    ]
    save_model(train_network(examples), lexicon, examples[0], arguments.out)


if __name__ == "__main__":
    main()
