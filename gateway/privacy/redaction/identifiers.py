"""Online handles, number plates, and codes that are dictated as letters and digits."""

import re
from collections.abc import Iterator, Sequence

from gateway.locales.normalization import HAN
from gateway.privacy.redaction.language_data import STOP_WORDS, build_cue, get_words
from gateway.privacy.redaction.text import NormalizedText, Span, Word

MAX_CODE_WORDS = 12
MAX_LETTER_GROUP = 3  # letters that ASR writes as one word inside a code
MIN_CODE_CHARS = 4
MAX_HANDLE_WORDS = 6

_LINKS = rf"(?:{build_cue('number_links')}|'s|[\W_]){{0,10}}+"
_CODE_CUE_NAMES = {"ID": "plate_cues", "POSTCODE": "postcode_cues"}
_CODE_CUES = {kind: re.compile(build_cue(name) + _LINKS) for kind, name in _CODE_CUE_NAMES.items()}
_LETTER_NAMES = get_words("letter_names")
_CODE_GAP = re.compile(r"[ ,.·-]{0,2}")
_UNIT = re.compile(rf" ?{build_cue('units')}")
_PROVINCE = "京津沪渝冀豫云辽黑湘皖鲁新苏浙赣鄂桂甘晋蒙陕吉闽贵粤青藏川宁琼"
_PLATE_CHARACTER = "[A-Za-z0-9零〇幺一二三四五六七八九]"
# Matched case-sensitively, since "ab12 cde" is a plate but "at10 the" is not.
_PLATE = re.compile(
    rf"[{_PROVINCE}] ?[A-Za-z][ ·•.-]?(?=[A-Za-z ]{{0,4}}(?![A-Za-z]){_PLATE_CHARACTER})"
    rf"{_PLATE_CHARACTER}(?: ?{_PLATE_CHARACTER}){{4,5}}(?![A-Za-z0-9])"
    r"|(?<![A-Za-z0-9_/-])(?:"
    r"[A-Z]{2} ?\d\d,? ?(?!USD|EUR|GBP|GMT|UTC|PRO|MAX)[A-Z]{3}"  # United Kingdom
    r"|[a-z]{2}\d\d ?(?:[b-df-hj-np-tv-z]{2}[a-z]|[a-z][b-df-hj-np-tv-z]{2})(?<!the)(?<!and)(?<!pro)"
    r"|\d[A-Z]{3} ?\d{3}"  # California
    r"|(?!ISO|RFC|CVE|IEC|RTX|GTX|USD|EUR|GBP|CNY|UTC|GMT)[A-Z]{3}-\d{4}"  # most other US states
    r"|[A-Z]{2}[ -]?\d{3}[ -]?[A-Z]{2}"  # France, Italy
    r"|[A-Z]{1,3}(?:-[A-Z]{1,2}[ -]| (?![AP]M)[A-Z]{2} (?!(?:19|20)\d\d))\d{2,4}[EH]?"  # Germany
    r"|\d{4}[ -]?(?!GMT|[PCM][SD]T|RPM|KWH|CNY|GBP|JPY|CHF|RMB)[B-DF-HJ-NP-TV-Z]{3}"  # Spain
    r"|\d{1,2}-[A-Z]{3}-\d{1,3}(?<!-[A-Z]{3}-\d\d)|[A-Z]{1,2}-\d{2,3}-[A-Z]{1,2}"  # Netherlands, Belgium
    r"|\d{2,3}-[A-Z]{1,2}-\d{3,6}"  # Ireland
    r")(?![A-Za-z0-9_-])"
)
_WRITTEN_HANDLE = re.compile(
    rf"(?<![a-z0-9._%+/@-])@(?=[\d_.]{{0,30}}[a-z{HAN}])"
    rf"(?:[a-z0-9_](?:[a-z0-9_.-]{{0,38}}[a-z0-9_])|[{HAN}]{{2,4}})(?:@[a-z0-9.-]{{3,60}}[a-z])?"
    r"|(?<![a-z0-9/])/?u/[a-z0-9_-]{3,20}|(?<![a-z0-9])[a-z][a-z0-9_.]{1,31}#\d{4}(?!\d)"
)
_HANDLE_CUE = re.compile(
    build_cue("handle_cues") + r"(?:,? (?:is|was)\b[,:]?|'s| ?[:=]|[是为叫]|(?<![a-z ])|(?<= a[st])) ?"
)
_HANDLE_WORD = re.compile(r"[ ,]{0,2}(@?[a-z0-9_]+(?:[.-][a-z0-9_]+)*)")
_HANDLE_END = re.compile(build_cue("non_secret_words", "non_handle_words"))
_SPOKEN_UNDERSCORE = re.compile(r"(?<![a-z0-9])([a-z0-9]{1,30})(?:,? under ?score,? [a-z0-9]{1,30}){1,4}")


def find_identifiers(normalized: NormalizedText, words: Sequence[Word]) -> Iterator[Span]:
    text = normalized.lower
    for match in (*_PLATE.finditer(normalized.text), *_WRITTEN_HANDLE.finditer(text)):
        yield Span(*match.span(), "ID")
    for match in _SPOKEN_UNDERSCORE.finditer(text):
        if match[1] not in STOP_WORDS:
            yield Span(*match.span(), "ID")
    yield from _find_cued_handles(text)
    index_by_start = {word.start: index for index, word in enumerate(words)}
    for kind, cue in _CODE_CUES.items():
        for match in cue.finditer(text):
            if (index := index_by_start.get(match.end())) is not None:
                yield from _find_code(normalized, words[index : index + MAX_CODE_WORDS], kind)


def _find_code(normalized: NormalizedText, words: Sequence[Word], kind: str) -> Iterator[Span]:
    """The leading `words` that are digits, letters or short letter groups, if they make up a code."""
    code: list[Word] = []
    for word in words:
        if code and not _CODE_GAP.fullmatch(normalized.lower, code[-1].end, word.start):
            break
        is_upper_case = normalized.text[word.start : word.end].isupper() and word.key != "i"
        is_letter_group = word.key.isascii() and len(word.key) <= MAX_LETTER_GROUP
        is_attached = bool(code) and code[-1].end == word.start and word.key.isascii()
        is_letters = is_letter_group and (len(word.key) == 1 or word.key not in STOP_WORDS)
        is_code_word = word.key in _LETTER_NAMES or (not code and word.key in _PROVINCE)
        if not (word.is_number or is_upper_case or is_attached or is_letters or is_code_word):
            break
        code.append(word)
    while code and code[-1].key in ("a", "i") and normalized.lower.startswith((" ", "'"), code[-1].end):
        code.pop()  # an article or a pronoun that starts the next phrase
    if sum(len(word.key) for word in code) < MIN_CODE_CHARS or _UNIT.match(normalized.lower, code[-1].end):
        return
    if any(word.is_number for word in code) or normalized.text[code[0].start : code[-1].end].isupper():
        yield Span(code[0].start, code[-1].end, kind)


def _find_cued_handles(text: str) -> Iterator[Span]:
    """As in "my username is quiet fox eighty eight"."""
    for cue in _HANDLE_CUE.finditer(text):
        start = end = cue.end() + len("at ") * text.startswith("at ", cue.end())
        for _ in range(MAX_HANDLE_WORDS):
            word = _HANDLE_WORD.match(text, end)
            if not word or (word[1] in STOP_WORDS and word[1] != "s") or _HANDLE_END.fullmatch(word[1]):
                break
            if end > start and word[0].startswith(",") and not word[1].isdigit():
                break
            end = word.end()
            if not word[1].isalpha():  # a digit or a symbol ends a handle
                break
        if end > start:
            yield Span(start, end, "ID")
