"""The TTS engine protocol, and the text processing that precedes synthesis.

An engine is a module of this package with a function `load_engine(model_path, language) -> TtsEngine`.
Its name is the `engine` of its voices in the catalogue.
"""

from typing import Protocol

from gateway.speech.codecs import Samples


class TtsEngine(Protocol):
    rate: int  # of its samples, in Hz
    seconds_per_character: float  # estimated synthesis time, from which deadlines are computed

    def synthesize_text(self, text: str, speed: float = 1) -> Samples:
        """Return the audio of one text chunk, including the pause after it. Blocking."""
