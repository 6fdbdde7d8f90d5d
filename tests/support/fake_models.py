"""A fake embedding model, intent model and local LLM, for unit tests."""

import asyncio
import re
import zlib

import numpy as np

from gateway.core.errors import HearthError
from gateway.core.settings import LocalLlmSettings
from gateway.llm.embedding_cache import EmbeddingCache
from gateway.llm.embedding_model import DIMENSIONS, EmbeddingModel, TextEncoding
from gateway.llm.ollama_client import OllamaModel
from gateway.nlu.frames import IntentFrame
from gateway.nlu.intent_model import IntentModel

TOKEN = re.compile(r"[A-Za-z0-9]+|\S")


class FakeEmbeddingModel(EmbeddingModel):
    """A bag of words: texts are similar if they share words. The trained classifiers are unreliable on it."""

    def __init__(self):
        self.cache = EmbeddingCache(lambda text: self.encode([text])[0])
        self.cache.save_to_file = lambda path: None

    def encode_text(self, text):
        total = self.encode_tokens(text.strip() or ".")[0].sum(axis=0)
        return TextEncoding(total / np.linalg.norm(total), *self.encode_tokens(text))

    def encode_tokens(self, text):
        tokens = list(TOKEN.finditer(text))
        states = np.zeros((len(tokens), DIMENSIONS), np.float32)
        for state, token in zip(states, tokens, strict=True):
            state[zlib.crc32(token[0].lower().encode(errors="replace")) % DIMENSIONS] = 1
        return states, [token.span() for token in tokens]


class FakeIntentModel(IntentModel):
    """Predicts the frame in `frames` for a text, or none, so that only the templates match."""

    def __init__(self):
        self.frames = {}

    def predict_frame(self, text, encoding):
        return self.frames.get(text, IntentFrame(None))


class FakeLlm(OllamaModel):
    """Replaces only the requests to Ollama.

    `script` is a list of replies. Each is a list of steps: a `StreamDelta` to yield, seconds to sleep, or a
    `HearthError` to raise. `requests` records the messages of each request.
    """

    def __init__(self):
        super().__init__(LocalLlmSettings())
        self.name, self.problem, self.script, self.requests = "fake", "", [], []

    async def refresh_status(self):
        pass

    async def _stream_chat(self, encoded, tools, max_reply_tokens, schema=None):
        if max_reply_tokens == 1:  # a prefill of the prompt cache
            return
        self.requests.append(encoded)
        for step in self.script.pop(0) if self.script else ["All right."]:
            if isinstance(step, HearthError):
                raise step
            if isinstance(step, int | float):
                await asyncio.sleep(step)
            else:
                yield step
