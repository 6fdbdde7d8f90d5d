"""The trained intent classifier and slot tagger."""

from dataclasses import replace

import numpy as np

from gateway.core.resources import RESOURCE_DIRECTORY
from gateway.llm.embedding_model import TextEncoding
from gateway.nlu.frames import IntentFrame
from gateway.nlu.intent_classes import CLASSES, select_tool
from gateway.nlu.intent_network import (
    NetworkInput,
    find_word_spans,
    hash_word_features,
    pool_token_states,
    run_network,
)
from gateway.nlu.slot_tags import decode_slots

WEIGHTS_FILE = RESOURCE_DIRECTORY / "models/heads/intents.npz"


class IntentModel:
    """Loads the weights that `models/intents/train.py` writes. Blocking and thread-safe."""

    def __init__(self) -> None:
        with np.load(WEIGHTS_FILE) as arrays:
            # The n-gram table is most of the weights, and a turn reads few of its rows, so it stays float16.
            self._weights = {
                name: array if name == "ngrams" else array.astype(np.float32)
                for name, array in arrays.items()
            }

    def predict_frame(self, text: str, encoding: TextEncoding) -> IntentFrame:
        """The slots' offsets refer to `text`."""
        if not (word_spans := find_word_spans(text, encoding)):
            return IntentFrame(None)
        inputs = NetworkInput(
            encoding.embedding[None],
            pool_token_states(word_spans, encoding),
            hash_word_features(text, word_spans, encoding),
            np.ones((1, len(word_spans)), np.float32),
        )
        _, (class_logits,), tag_logits = run_network(self._weights, inputs)
        exponentials = np.exp(class_logits - class_logits.max())
        frame = select_tool(dict(zip(CLASSES, (exponentials / exponentials.sum()).tolist(), strict=True)))
        # The tagger is trained on requests only, so its tags for chat are arbitrary.
        return replace(frame, slots=decode_slots(tag_logits, word_spans)) if frame.candidates else frame
