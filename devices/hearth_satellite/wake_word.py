"""On-device wake word detection, so that no audio is sent before activation."""

from pymicro_wakeword import MicroWakeWord, MicroWakeWordFeatures, Model

from hearth_satellite.errors import UserError


class WakeWordDetector:
    def __init__(self) -> None:
        self._features = MicroWakeWordFeatures()
        self._models: dict[str, MicroWakeWord] = {}

    def detect_word(self, word: str, block: bytes) -> bool:
        if word not in self._models:
            if word not in {model.value for model in Model}:
                raise UserError(f"The hub's wake word {word!r} is unsupported. Upgrade, or pass --no-wake.")
            self._models = {word: MicroWakeWord.from_builtin(Model(word))}
        model = self._models[word]
        scores = [model.process_streaming(frame) for frame in self._features.process_streaming(block)]
        if any(scores):
            model.reset()  # prevents a second detection of the same utterance
        return any(scores)
