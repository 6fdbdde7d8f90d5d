"""Gives Piper raw phonemes for what eSpeak would mispronounce, such as "qǐng" as "king"."""

import re
import unicodedata

from gateway.speech.tts.normalizer.tts_locale import TTS_LOCALES

_WORD_WITH_TONE = re.compile(r"(?i)\b([a-zü]{0,5}[āáǎàēéěèīíǐìōóǒòūúǔùǖǘǚǜ][a-z]{0,3})\b([,.!?;:]?)")
_TONE_MARKS = dict.fromkeys([0x300, 0x301, 0x304, 0x30C])


def insert_phonemes(text: str, language_code: str) -> str:
    if not (pronunciation := TTS_LOCALES[language_code].pronunciation):
        return text

    def convert_syllable(match: re.Match[str]) -> str:
        decomposed = unicodedata.normalize("NFD", match[1].lower())
        syllable = unicodedata.normalize("NFC", decomposed.translate(_TONE_MARKS))
        for initial, consonant in pronunciation.pinyin_initials.items():
            final = syllable.removeprefix(initial)
            if syllable.startswith(initial) and final in pronunciation.pinyin_finals:
                # A few finals sound different after certain initials.
                vowel = pronunciation.pinyin_syllables.get(syllable) or pronunciation.pinyin_finals[final]
                return f"[[{consonant}{vowel}{match[2]}]]"  # Piper would drop punctuation after the brackets
        return match[0]

    for pattern, phonemes in pronunciation.words.items():
        text = re.sub(pattern, f"[[{phonemes}]]", text)
    return _WORD_WITH_TONE.sub(convert_syllable, text)
