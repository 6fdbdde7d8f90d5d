"""Text analysis for the search indexes: normalization, term extraction, sentences and passages."""

import re
import unicodedata
from collections.abc import Iterator
from functools import lru_cache
from itertools import pairwise

from Stemmer import Stemmer

from gateway.locales import LANGUAGES
from gateway.locales.normalization import to_simplified
from gateway.memory.language_data import MEMORY_LOCALES

MAX_TERM_CHARS = 40  # longer tokens are codes or hashes, for which a prefix is enough
# The embedding model reads 126 tokens, and English and Chinese prose both have 3 to 4 bytes per token.
MAX_PASSAGE_BYTES = 360
MAX_FILLER_TERMS = 2  # as in "Hey Mel!" or "That's great."

_HAN = "\u4e00-\u9fff"  # narrower than `normalization.HAN`; widening it would change the stored terms
_HAS_HAN = re.compile(f"[{_HAN}]")
_HAN_SPACE = re.compile(f"(?<=[{_HAN}]) (?=[{_HAN}\\d])|(?<=\\d) (?=[{_HAN}])")
_TOKEN = re.compile(rf"([{_HAN}]+)|([^\W_{_HAN}]+)")
_INVISIBLE_CHARS = re.compile("[\u0300-\u036f\u00ad\u200b-\u200f\u2060\ufeff]")
_SENTENCE_END = re.compile(r"(?<=[.!?])(?<!\b[DM]r\.)(?<!\bMrs\.)(?<!\b[A-Z]\.)\s+|(?<=[。！？])|\n")
_SPEAKER = re.compile(rf"([A-Z][a-z]+(?: [A-Z][a-z]+)?): |([{_HAN}]{{2,3}})：")
_STOP_WORDS = frozenset().union(
    *(language.stop_words for language in LANGUAGES.values()),
    *(locale.stop_words for locale in MEMORY_LOCALES.values()),
)
_BASE_FORMS = {
    form: group.split()[0]
    for locale in MEMORY_LOCALES.values()
    for group in locale.irregular_forms.split(",")
    for form in group.split()
}


def collapse_spaces(text: str) -> str:
    """Also removes the spaces that ASR puts between Chinese words."""
    return _HAN_SPACE.sub("", " ".join(text.split()))


def simplify_text(text: str) -> str:
    """Collapse whitespace, and convert Chinese to simplified characters."""
    text = collapse_spaces(text.replace("’", "'"))
    return to_simplified(text) if has_han(text) else text


def fold_text(text: str) -> str:
    return strip_marks(text).lower()


def strip_marks(text: str) -> str:
    """Like `simplify_text`, and remove accents and invisible characters that could evade a pattern."""
    return simplify_text(_INVISIBLE_CHARS.sub("", unicodedata.normalize("NFKD", text)))


def extract_terms(text: str) -> list[str]:
    """Return the stems of the content words. Chinese has no spaces, so it yields unigrams and bigrams."""
    terms: list[str] = []
    for han, word in _TOKEN.findall(fold_text(text)):
        if word and word not in _STOP_WORDS:
            terms.append(_stem_word(word[:MAX_TERM_CHARS]))
        terms += [char for char in han if char not in _STOP_WORDS]
        terms += [a + b for a, b in pairwise(han) if a not in _STOP_WORDS and b not in _STOP_WORDS]
    return terms


def has_han(text: str) -> bool:
    return bool(_HAS_HAN.search(text))


def split_sentences(text: str) -> list[str]:
    return [sentence for part in _SENTENCE_END.split(text) if (sentence := part.strip())]


def split_speaker(text: str) -> tuple[str, str]:
    """Split a transcript line such as "Anna: I moved" into (speaker, text)."""
    match = _SPEAKER.match(text)
    return (match[1] or match[2], text[match.end() :]) if match else ("", text)


def split_passages(text: str) -> list[str]:
    """Split at sentence boundaries, and at word boundaries within an oversized sentence."""
    passages: list[str] = []
    for segment in _iter_segments(text):
        if passages and len(passages[-1].encode()) + len(segment.encode()) < MAX_PASSAGE_BYTES:
            passages[-1] += " " + segment
        else:
            passages.append(segment)
    return passages


def get_embedding_text(text: str) -> str:
    """Drop the filler sentences of a transcript line, which dilute its embedding. Its terms keep them."""
    speaker, body = split_speaker(text)
    sentences = split_sentences(body) if speaker else []
    content = [sentence for sentence in sentences if len(extract_terms(sentence)) > MAX_FILLER_TERMS]
    return f"{speaker}: {' '.join(content)}" if content else text


def _iter_segments(text: str) -> Iterator[str]:
    for sentence in split_sentences(text):
        if len(sentence.encode()) <= MAX_PASSAGE_BYTES:
            yield sentence
        else:
            yield from re.findall(rf"\S{{1,{MAX_PASSAGE_BYTES // 4}}}", sentence)


@lru_cache(4096)
def _stem_word(word: str) -> str:
    word = _BASE_FORMS.get(word, word)
    for locale in MEMORY_LOCALES.values():
        if locale.stemmer:
            word = Stemmer(locale.stemmer, 0).stemWord(word)  # a Stemmer is not thread-safe
    return word
