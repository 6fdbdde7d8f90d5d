"""TTS text normalization: converts written forms, such as "$18.40", to the words that are spoken."""

import asyncio
from collections import deque
from collections.abc import Callable
from typing import NamedTuple

from gateway.locales import LANGUAGES
from gateway.speech.tts.normalizer import romanization
from gateway.speech.tts.normalizer.formatters import TemplateRenderer
from gateway.speech.tts.normalizer.rules import load_passage_pattern, load_rule_set
from gateway.speech.tts.normalizer.tts_locale import TTS_LOCALES

MAX_CONTEXT_CHARS = 200  # of processed text; more than any rule's lookbehind

type HasVoice = Callable[[str], bool]

# One character for one, so that offsets do not change. Chinese sentence punctuation is kept.
_FULL_WIDTH = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F) if chr(code) not in "，：；！？（）"}
_CANONICAL_FORMS = _FULL_WIDTH | str.maketrans("‐‑⁄μΩ〜º￥￡₀₁₂₃₄₅₆₇₈₉", "--/µΩ~°¥£0123456789")

_CLOSING_PUNCTUATION = " ,.!?;:)”，。！？；：）"

_loaded_pairs: set[tuple[str, str]] = set()  # (the reply's language, a language in its text)


class _Token(NamedTuple):
    start: int
    words: str
    binds_left: bool  # it continues the expression before it


class TextNormalizer:
    """Normalizes one streamed text. The words do not depend on how it is added or popped.

    Offsets and lengths count the written characters that have not been popped.
    """

    def __init__(self, language_code: str, has_voice: HasVoice) -> None:
        self._language_code, self._has_voice = language_code, has_voice
        self._renderer = TemplateRenderer(language_code)
        self._text = "\n" * MAX_CONTEXT_CHARS  # the context, then the pending text
        self._text_start = -MAX_CONTEXT_CHARS  # every offset here counts from the start of the stream
        self._popped_end = self._scanned_end = 0
        self._tokens = deque[_Token]()  # scanned, and not popped
        self._words_tail = " "  # the last two characters of the words so far
        self._is_closed = False

    def add(self, text: str) -> None:
        context_start = max(self._text_start, min(self._scanned_end, self._popped_end) - MAX_CONTEXT_CHARS)
        self._text = self._text[context_start - self._text_start :] + text.translate(_CANONICAL_FORMS)
        self._text_start = context_start

    def close(self) -> None:
        self._is_closed = True

    def can_split(self, offset: int) -> bool:
        """Return whether `offset` is outside every expression, whatever text is still to come."""
        offset += self._popped_end
        self._scan_tokens(offset + 1)
        if offset == self._scanned_end:  # the next token is undecided; only one with a space can bind
            return not self._text.startswith(" ", offset - self._text_start)
        return any(token.start == offset and not token.binds_left for token in self._tokens)

    def peek_words(self, length: int) -> str:
        """Return the words of the tokens that start in the next `length` characters and are decided."""
        end = self._popped_end + length
        self._scan_tokens(end)
        return "".join(token.words for token in self._tokens if token.start < end)

    def pop_words(self, length: int) -> str:
        words = self.peek_words(length)
        self._popped_end += length
        while self._tokens and self._tokens[0].start < self._popped_end:
            self._tokens.popleft()
        return words

    def _scan_tokens(self, end: int) -> None:
        rule_set = load_rule_set(self._language_code)
        while self._scanned_end < min(end, self._text_start + len(self._text)):
            index = self._scanned_end - self._text_start
            if not self._is_closed and rule_set.needs_more_text(self._text, index):
                return
            match = rule_set.match_token(self._text, index)
            if match.passage_language:
                words = self._verbalize_passage(match.text, match.passage_language)
            elif match.template is None:
                words = match.text
            else:
                words = self._renderer.render_template(match.template, match.get_group)
            binds_left = match.template is not None and match.text.startswith(" ")
            words = self._join_words(words, is_rewritten=words != match.text)
            self._tokens.append(_Token(self._scanned_end, words, binds_left))
            self._scanned_end += len(match.text)

    def _verbalize_passage(self, text: str, language_code: str) -> str:
        words = verbalize_text(text, language_code, self._has_voice)
        return words if self._has_voice(language_code) else romanization.convert_to_pinyin(words)

    def _join_words(self, words: str, *, is_rewritten: bool) -> str:
        if self._words_tail[-1] in " (":
            words = words.lstrip(" ")
        elif self._words_tail[-1].isalnum() and words[:1].isalnum():
            words = LANGUAGES[self._language_code].space + words
        if is_rewritten and self._words_tail == ". ":  # eSpeak ignores a period before a lower-case word
            words = words[:1].upper() + words[1:]
        self._words_tail = (self._words_tail + words)[-2:]
        return words


def verbalize_text(text: str, language_code: str, has_voice: HasVoice) -> str:
    """Return the spoken words of a complete text."""
    normalizer = TextNormalizer(language_code, has_voice)
    normalizer.add(text)
    normalizer.close()
    return normalizer.pop_words(len(text))


def split_by_voice(words: str, language_code: str, has_voice: HasVoice) -> list[tuple[str, str]]:
    """Split normalized text into (language code, words), where a passage has a voice of its own."""
    runs, offset = list[tuple[str, str]](), 0

    def append_run(code: str, text: str) -> None:
        if runs and (runs[-1][0] == code or not any(map(str.isalnum, text))):
            runs[-1] = (runs[-1][0], runs[-1][1] + text)
        elif text.strip():
            runs.append((code, text))

    for passage in load_passage_pattern(language_code).finditer(words):
        if has_voice(code := str(passage.lastgroup)):
            append_run(language_code, words[offset : passage.start()])
            offset = len(words) - len(words[passage.end() :].lstrip(_CLOSING_PUNCTUATION))
            append_run(code, words[passage.start() : offset])
    append_run(language_code, words[offset:])
    return runs


async def load_rules_for(text: str, language_code: str) -> None:
    """Load what normalizing `text` needs in a thread, since the first use would block the event loop."""

    def load_resources(code: str) -> None:
        verbalize_text(TTS_LOCALES[code].sample, language_code, lambda _: False)

    for code, locale in TTS_LOCALES.items():
        if (language_code, code) not in _loaded_pairs and (
            code == language_code or locale.script.search(text)
        ):
            await asyncio.to_thread(load_resources, code)
            _loaded_pairs.add((language_code, code))
