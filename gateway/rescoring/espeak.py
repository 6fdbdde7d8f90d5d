"""The phonemizer for alphabetic languages. It uses the eSpeak that Piper bundles."""

import re
import unicodedata
from collections.abc import Sequence
from functools import cache

from piper_tts.phonemize_espeak import ESPEAK_LOCK, EspeakPhonemizer

_LATIN_WORD = re.compile(r"[a-z']+")
_PHONE = re.compile(r"[^\Wˈˌːʲ]")  # omits the marks of stress and length


def phonemize_words(words: Sequence[str], voice: str) -> list[tuple[str, ...]]:
    """Return the IPA letters of each lower-case word, or () for a word in another script."""
    from piper_tts import espeakbridge

    spellings = [unicodedata.normalize("NFKD", word).encode("ascii", "ignore").decode() for word in words]
    with ESPEAK_LOCK:  # eSpeak has one voice per process, which Piper also sets before each use
        _initialize_espeak()
        espeakbridge.set_voice(voice)  # takes as long as 20 words, hence one call for all of them
        clauses = [
            espeakbridge.get_phonemes(word) if _LATIN_WORD.fullmatch(word) else [] for word in spellings
        ]
    return [tuple(_PHONE.findall("".join(phones for phones, _, _ in parts))) for parts in clauses]


@cache
def _initialize_espeak() -> None:
    EspeakPhonemizer()
