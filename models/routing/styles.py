"""Imitates the output styles of ASR engines, since case, punctuation and spaces affect the embedding."""

import re
import zlib
from collections.abc import Sequence

from opencc import OpenCC

from gateway.llm.tokenizer import Tokenizer

STYLES = {"en": ("bare", "punctuated"), "zh": ("bare", "punctuated", "spaced", "traditional")}

_FINAL_PUNCTUATION = {
    "en": (r"^(wh|how|(is|are|am|was|do|does|did|can|could|will|would|should|have|has|any)\b)", "?", "."),
    "zh": (r"吗|呢|什么|怎|多少|几|哪|谁|有没有|是不是|如何", "？", "。"),
}
_CAPITALISED = re.compile(r"\b(i|(mon|tues|wednes|thurs|fri|satur|sun)day)\b")
_PUNCTUATION = re.compile(r"[,.?!:，。？！：、]")
_TRADITIONAL = OpenCC("s2tw")


def choose_style(text: str, lang: str) -> str:
    """Return a style other than `bare`, always the same for the same `text`."""
    _, *others = STYLES[lang]
    return others[zlib.crc32(text.encode()) % len(others)]


def apply_style(text: str, lang: str, style: str, vocabulary: Tokenizer, names: Sequence[str] = ()) -> str:
    """`bare` and `spaced` imitate Vosk; `punctuated` and `traditional` imitate Whisper."""
    if style in ("bare", "spaced"):
        text = _PUNCTUATION.sub("", text.lower())
        if style == "bare":
            return text
        # The embedding model's tokens approximate Vosk's word segmentation.
        return " ".join(text[start:end] for start, end in vocabulary.tokenize_text(text)[1] if start < end)
    for name in names:
        text = text.replace(name, name.title())
    text = _CAPITALISED.sub(lambda match: match[0].title(), text[0].upper() + text[1:])
    if not _PUNCTUATION.match(text[-1]):
        question, question_mark, full_stop = _FINAL_PUNCTUATION[lang]
        text += question_mark if re.search(question, text.lower()) else full_stop
    return _TRADITIONAL.convert(text) if style == "traditional" else text
