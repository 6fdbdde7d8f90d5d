"""Runs Whisper on one window of speech: the search for its text, and the scores of other texts."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import batched
from pathlib import Path

import ctranslate2
import numpy as np
from tokenizers import Tokenizer

from gateway.core.deadline_executor import MODEL_THREADS
from gateway.locales import LANGUAGES
from gateway.locales.normalization import HAN, WORD
from gateway.speech.asr import AsrHints, ScoredText, ScoredWord
from gateway.speech.asr.log_mel import compute_log_mel
from gateway.speech.asr.repetition import trim_loop
from gateway.speech.codecs import SAMPLE_RATE_HZ, Samples

MAX_SEQUENCE_TOKENS = 448  # the decoder's positions, for the prompt and the text
MAX_TOKENS_PER_SECOND = 12  # above any real speaking rate
EXTRA_TOKENS = 8  # for punctuation, and for a rare word in very short speech
MAX_HOTWORD_TOKENS = 64  # each token adds decoding time
HOTWORD_SEARCH_CONFIDENCE = 0.85  # below this, the search is repeated with the hotwords
MAX_CONTEXT_TOKENS = 48
ALTERNATIVE_COUNT = 5
SCORING_BATCH_SIZE = 4  # bounds memory: the logits take 200 KiB for each token of each text
NO_SPEECH_THRESHOLD = 0.4  # a single spoken word can reach a no-speech probability of 0.3
MIN_ECHO_WORDS = 3  # a shorter excerpt of the prompt can be a command
MIN_TOKEN_PROBABILITY = 1e-12  # a probability can underflow to 0, which has no logarithm

_HAN = re.compile(f"[{HAN}]")
# Brackets with a digit or after a word are speech, as in "(415)" and "401(k)". <|1.20|> is a timestamp token.
_ANNOTATION = re.compile(r"(?<!\w)(?:\[[^\]\d]*\]|\([^)\d]*\)|\*[^*\d]*\*)|♪|<\|[\d.]+\|>")


class WhisperModel:
    def __init__(self, directory: Path) -> None:
        self.network = ctranslate2.models.Whisper(
            str(directory), compute_type="int8", intra_threads=MODEL_THREADS
        )
        self._tokenizer = Tokenizer.from_file(str(directory / "tokenizer.json")).compile()

    def tokenize_text(self, text: str) -> list[int]:
        return list(self._tokenizer.encode(text, add_special_tokens=False).ids)

    def decode_tokens(self, tokens: list[int]) -> str:
        return str(self._tokenizer.decode(tokens, skip_special_tokens=True))


@dataclass(frozen=True, slots=True)
class SearchResult:
    text: str
    confidence: float
    is_truncated: bool  # it reached the token limit, so the decoder was looping


class WhisperWindow:
    """The encoder's output for `speech`, padded to `seconds`. It implements `AcousticScorer`."""

    def __init__(
        self, model: WhisperModel, speech: Samples, seconds: int, language: str, hints: AsrHints, context: str
    ) -> None:
        """`context` is the text that the decoder takes to precede `speech`."""
        self._model, self._language, self._hints, self._context = model, language, hints, context
        self._max_tokens = round(len(speech) / SAMPLE_RATE_HZ * MAX_TOKENS_PER_SECOND) + EXTRA_TOKENS
        features = compute_log_mel(speech, model.network.n_mels, seconds)
        self._encoded = model.network.encode(ctranslate2.StorageView.from_array(features))

    def search_best_text(self, beam_size: int) -> SearchResult:
        """Hotwords in the prompt add errors to other words, so their result counts only if it uses one."""
        plain = self._search_texts(beam_size, ())[0]
        if not self._hints.hotwords or plain.confidence >= HOTWORD_SEARCH_CONFIDENCE:
            return plain
        biased = self._search_texts(beam_size, self._hints.hotwords)[0]
        new_words = set(WORD.findall(biased.text.lower())) - set(WORD.findall(plain.text.lower()))
        has_new_hotword = new_words.intersection(WORD.findall(" ".join(self._hints.hotwords).lower()))
        return biased if has_new_hotword and biased.confidence > plain.confidence else plain

    def _search_texts(self, beam_size: int, hotwords: Sequence[str]) -> list[SearchResult]:
        """Return up to `beam_size` results, the most probable first."""
        prompt = self._build_prompt(hotwords, self._context)
        prompt += self._model.tokenize_text("<|notimestamps|>")
        # CTranslate2 generates at most `max_length` / 2 tokens, and counts the prompt toward `max_length`.
        max_tokens = min(self._max_tokens, MAX_SEQUENCE_TOKENS // 2)
        (output,) = self._model.network.generate(
            self._encoded,
            [prompt],
            beam_size=beam_size,
            num_hypotheses=beam_size,
            max_length=max_tokens + max(max_tokens, len(prompt)),
            return_scores=True,
            return_no_speech_prob=True,
        )
        results = []
        for tokens, score in zip(output.sequences_ids, output.scores, strict=True):
            text, is_truncated = self._model.decode_tokens(tokens), len(tokens) >= max_tokens
            text = _remove_annotations(trim_loop(text) if is_truncated else text)
            confidence = math.exp(score)
            if output.no_speech_prob > max(confidence, NO_SPEECH_THRESHOLD) or self._is_prompt_echo(text):
                text = ""  # hallucinated from noise
            # Each repetition raises the mean probability, so a loop's score is meaningless.
            results.append(SearchResult(text, 0.0 if is_truncated else confidence, is_truncated))
        return results

    def list_alternatives(self) -> list[str]:
        results = self._search_texts(ALTERNATIVE_COUNT, self._hints.hotwords)
        return list(dict.fromkeys(result.text for result in results if result.text))

    def score_texts(self, texts: Sequence[str], hotwords: Sequence[str] = ()) -> list[ScoredText]:
        prompt = self._build_prompt(hotwords)
        batches = batched(texts, SCORING_BATCH_SIZE, strict=False)
        return [result for batch in batches for result in self._score_batch(batch, prompt)]

    def _score_batch(self, texts: Sequence[str], prompt: list[int]) -> Iterator[ScoredText]:
        sequences = [self._model.tokenize_text(LANGUAGES[self._language].space + text) for text in texts]
        encoded = np.repeat(np.array(self._encoded), len(texts), axis=0)
        # With 0 frames, it returns the probabilities and skips the alignment.
        outputs = self._model.network.align(ctranslate2.StorageView.from_array(encoded), prompt, sequences, 0)
        for text, tokens, output in zip(texts, sequences, outputs, strict=True):
            probabilities = [max(value, MIN_TOKEN_PROBABILITY) for value in output.text_token_probs]
            words = self._group_words(tokens, probabilities)
            yield ScoredText(text, sum(map(math.log, probabilities)), words)

    def _build_prompt(self, hotwords: Sequence[str], context: str = "") -> list[int]:
        tokenize = self._model.tokenize_text
        tokens: list[int] = []
        for hotword in hotwords:
            if len(tokens) + len(hotword_tokens := tokenize(f" {hotword},")) <= MAX_HOTWORD_TOKENS:
                tokens += hotword_tokens
        tokens += tokenize(f" {context}")[-MAX_CONTEXT_TOKENS:] if context else []
        task = f"<|{self._language}|><|transcribe|>" if self._model.network.is_multilingual else ""
        start = tokenize(f"<|startoftranscript|>{task}")
        return tokenize("<|startofprev|>") + tokens + start if tokens else start

    def _is_prompt_echo(self, text: str) -> bool:
        is_excerpt = text.casefold().rstrip(".,") in LANGUAGES[self._language].asr_prompt.casefold()
        return is_excerpt and len(re.findall(r"\w+", text)) >= MIN_ECHO_WORDS

    def _group_words(self, tokens: list[int], probabilities: list[float]) -> list[ScoredWord]:
        """A word's probability omits its punctuation, which is not spoken."""
        words: list[ScoredWord] = []
        start = 0
        for end in range(1, len(tokens) + 1):
            piece = self._model.decode_tokens(tokens[start:end])
            if piece.endswith("\N{REPLACEMENT CHARACTER}") and end < len(tokens):
                continue  # the character's UTF-8 bytes continue in the next token
            is_spoken = any(map(str.isalnum, piece))
            probability = math.prod(probabilities[start:end]) if is_spoken else 1.0
            if not words or piece[:1].isspace() or (is_spoken and _HAN.search(words[-1].text + piece)):
                words.append(ScoredWord(piece.strip(), probability))
            else:
                words[-1] = ScoredWord(words[-1].text + piece, words[-1].probability * probability)
            start = end
        return words


def _remove_annotations(text: str) -> str:
    """Remove descriptions of sounds, such as "[music]". Punctuation alone is no transcript."""
    text = " ".join(_ANNOTATION.sub(" ", text).split())
    return text if re.search(r"\w", text) else ""
