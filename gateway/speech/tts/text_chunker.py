"""Finds where streamed reply text may be split for TTS, and cuts it into chunks with their context."""

import re
from dataclasses import dataclass
from enum import IntEnum

from gateway.locales import Language
from gateway.locales.normalization import HAN
from gateway.speech.tts.normalizer import TextNormalizer
from gateway.speech.tts.streaming import SynthesisInput

MAX_CHUNK_CHARS = 200  # bounds the CPU time and memory of one synthesis
LETTERS_PER_HANZI = 4  # a Chinese character takes about as long to speak as this many letters
CONTEXT_WORDS, MAX_CONTEXT_CHARS = 2, 24  # on each side of a split inside a clause

SENTENCE_END = re.compile(r"[.!?。！？…][\"'”’)]*\s*$")
_HANZI = re.compile(f"[{HAN}]")
_BOUNDARY = re.compile(
    r"""(?x)
        (?P<sentence>[.!?…]+["'”’)]*(?=[ ]) | [。！？]+[”’」）]*(?=[^。！？”’」）]))
      | (?P<clause>[,;:—]["'”’)]*(?=[ ]) | [，；：、])
      | (?P<word>(?=[ ]))
    """
)
_LAST_WORD = re.compile(r"[^ \"'“‘(]*$")
_INITIALS = re.compile(r"(?:[^\W\d_]\.)+")


class Boundary(IntEnum):
    WORD = 1
    CLAUSE = 2
    SENTENCE = 3


@dataclass(frozen=True, slots=True)
class SplitPoint:
    offset: int  # in the written text
    boundary: Boundary
    letter_count: int  # of the spoken text before it, which is proportional to the audio's duration


@dataclass(frozen=True, slots=True)
class TextChunk:
    text: str  # as written
    source: SynthesisInput  # as spoken


def count_letters(text: str) -> int:
    return len(text) + (LETTERS_PER_HANZI - 1) * len(_HANZI.findall(text))


class TextChunker:
    """Buffers text that is not yet synthesized. Its chunks concatenate to the input."""

    def __init__(self, language: Language, normalizer: TextNormalizer) -> None:
        self._language, self._normalizer = language, normalizer
        self._preceding_text = ""
        self.text = ""
        self.letter_count = 0  # of the spoken form of the first MAX_CHUNK_CHARS of `text`
        self.is_closed = False

    def add_text(self, text: str) -> None:
        self.text += text
        self._normalizer.add(text)
        self.letter_count = self._count_spoken_letters(MAX_CHUNK_CHARS)

    def close(self) -> None:
        self.is_closed = True
        self._normalizer.close()
        self.letter_count = self._count_spoken_letters(MAX_CHUNK_CHARS)

    def list_split_points(self, min_boundary: Boundary) -> list[SplitPoint]:
        """Return those of the first sentence. There is one if the text is complete or fills a chunk."""
        points = self._list_bounded_points(min_boundary)
        if points or not self._is_full():
            return points
        if points := self._list_bounded_points(Boundary.WORD):
            return points[-1:]
        if boundaries := self._find_boundaries(Boundary.WORD):  # one expression fills the chunk
            return [self._create_point(*min(boundaries.items()))]
        space_offset = self.text.rfind(" ", 1, MAX_CHUNK_CHARS)
        return [self._create_point(space_offset if space_offset > 0 else MAX_CHUNK_CHARS, Boundary.WORD)]

    @property
    def may_end_sentence(self) -> bool:
        return bool(SENTENCE_END.search(self.text[-MAX_CONTEXT_CHARS:]))

    def pop_chunk(self, point: SplitPoint) -> TextChunk:
        text, self.text = self.text[: point.offset], self.text[point.offset :]
        spoken = self._normalizer.pop_words(len(text)).strip()
        self.letter_count = self._count_spoken_letters(MAX_CHUNK_CHARS)
        preceding, self._preceding_text = self._preceding_text, ""
        if point.boundary != Boundary.WORD:
            return TextChunk(text, SynthesisInput(spoken, preceding))
        self._preceding_text = " ".join(f"{preceding} {spoken}"[-MAX_CONTEXT_CHARS:].split()[-CONTEXT_WORDS:])
        # The look-ahead is not heard, so it need not wait for normalization.
        following = " ".join(self.text[:MAX_CONTEXT_CHARS].split()[:CONTEXT_WORDS])
        return TextChunk(text, SynthesisInput(spoken, preceding, following))

    def pop_remainder(self) -> TextChunk:
        return self.pop_chunk(self._create_point(len(self.text), Boundary.SENTENCE))

    def _count_spoken_letters(self, length: int) -> int:
        return count_letters(self._normalizer.peek_words(min(length, len(self.text))))

    def _is_full(self) -> bool:
        return max(len(self.text), self.letter_count) > MAX_CHUNK_CHARS

    def _list_bounded_points(self, min_boundary: Boundary) -> list[SplitPoint]:
        points = []
        for offset, boundary in self._find_boundaries(min_boundary).items():
            if (point := self._create_point(offset, boundary)).letter_count > MAX_CHUNK_CHARS:
                break
            points.append(point)
            if boundary == Boundary.SENTENCE:
                break
        return points

    def _create_point(self, offset: int, boundary: Boundary) -> SplitPoint:
        return SplitPoint(offset, boundary, self._count_spoken_letters(offset))

    def _find_boundaries(self, min_boundary: Boundary) -> dict[int, Boundary]:
        text, boundaries = self.text[: MAX_CHUNK_CHARS + 1], dict[int, Boundary]()
        for match in _BOUNDARY.finditer(text):
            offset, boundary = match.end(), Boundary[str(match.lastgroup).upper()]
            is_candidate = boundary >= min_boundary and re.search(r"\w", text[:offset])
            if (
                is_candidate
                and not self._binds_to_next(text, offset, boundary)
                and self._normalizer.can_split(offset)
            ):
                boundaries.setdefault(offset, boundary)
        if self.is_closed and 0 < len(self.text) <= MAX_CHUNK_CHARS:
            boundaries[len(self.text)] = Boundary.SENTENCE
        return boundaries

    def _binds_to_next(self, text: str, offset: int, boundary: Boundary) -> bool:
        """Return whether the word needs the next one to be pronounced correctly, as "Dr." and "the" do."""
        match = _LAST_WORD.search(text, max(0, offset - 24), offset)
        word = match[0] if match else ""
        if word.endswith("."):
            is_list_marker = word[:-1].isdigit() and text[: offset - len(word)].rstrip()[-1:] in ".:!?"
            is_abbreviation = word[:-1].lower() in self._language.abbreviations or bool(
                _INITIALS.fullmatch(word)
            )
            return is_list_marker or is_abbreviation
        # A function word is so short that a join can erase it.
        return boundary == Boundary.WORD and word.lower() in self._language.stop_words
