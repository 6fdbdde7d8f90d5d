"""Detects numeric PII, written or spoken: phones, cards, IDs, postcodes, IP addresses and coordinates."""

import ipaddress
import re
from collections.abc import Iterator, Sequence
from itertools import pairwise

import phonenumbers
from stdnum import iban, luhn
from stdnum.cn import ric
from stdnum.us import ssn

from gateway.privacy.redaction.language_data import build_cue, build_pattern, get_numbers
from gateway.privacy.redaction.text import NormalizedText, Span, Word

MIN_DIGITS = 7  # a local phone number; a number this long is PII unless it is clearly a quantity
MIN_CUED_DIGITS = 3  # an extension
MIN_SPELLED_DIGITS = 4  # amounts are not spoken digit by digit
CUE_WINDOW_CHARS = 48  # how far before a number its cue may start
IBAN_LENGTHS = range(15, 35)

_DOT = build_cue("dot")
_GAP = re.compile(
    rf"[ ,.、()/-]{{0,3}}| ?(?:{_DOT}|{build_cue('joiners')}) ?"
    rf"|,? (?:{'|'.join(get_numbers('repeats'))})[ -]"  # Whisper writes "double 402" for 4402
)
_DOTTED = re.compile(rf"\.| ?{_DOT} ?")
_CUE_NAMES = {kind: f"{kind.lower()}_cues" for kind in ("POSTCODE", "CARD", "ID", "PHONE", "NUMBER")}
_CUES = {kind: re.compile(build_cue(name) + r"[^\d.?!。]{0,24}$") for kind, name in _CUE_NAMES.items()}
_LINK = rf"(?:{build_cue('number_links')}|[\W_])"
_ADJACENT_CUE = re.compile(rf"{build_cue(*_CUE_NAMES.values())}{_LINK}{{0,14}}$")
_POSTCODE = re.compile(
    rf"{build_cue('postcode_cues')}{_LINK}{{1,8}}+"
    r"([a-z]{1,2}[ -]?\d[a-z0-9]{0,5}(?:[ -]\d[a-z0-9]{0,3}|-[a-z]{1,2}){0,3})(?![a-z0-9])"
)
_QUANTITY_CUE = re.compile(rf"(?:{build_cue('quantity_cues')}|_at|[$€£¥*×^])(?:\"?[:=]| is| was| of|是)? ?$")
_UNIT = re.compile(rf" ?(?:{build_cue('units')}|[%€°*×])")
_DAY, _MONTH, _YEAR = r"(?:[0-2]?\d|3[01])", r"(?:0?[1-9]|1[0-2])", r"(?:1[89]|2[01])\d\d"
_NON_PII_NUMBER = re.compile(
    rf"(?<![\d+])(?<!\d[./-])(?:{_YEAR}([./-]){_MONTH}\1{_DAY}|{_DAY}([./-]){_DAY}\2{_YEAR}"
    rf"|{_DAY}/{_DAY}/\d\d|{_YEAR}(?: ?[-/] ?|, ){_YEAR}|\d{{1,3}}(?:,\d{{3}}){{1,5}}\.\d\d"
    rf"|(?P<grouped>[1-9]\d?(?:,\d{{3}}){{2}})|[1-9]\d{{0,2}}(?:,\d{{3}}){{0,3}},000)(?![./,-]?\d)"
    r"|(?<![\d:])[0-2]?\d:[0-5]\d(?::[0-5]\d(?:\.\d{1,9})?)?(?:[+-]\d\d:?\d\d)?(?!\d)"
    r"|(?<![\d.-])\d{1,6}\.\d{1,2}(?![.-]?\d)|(?<![\d.-])(?P<decimal>\d\.\d{3,20})(?![.-]?\d)"
    r"|(?<=\[)(?:-?\d{1,4}(?:\.\d{1,2})?, ?){2,400}-?\d{1,4}(?=\])"
    rf"|(?<![a-z])(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{{0,6}}\.? {_DAY},? {_YEAR}(?!\d)"
)
_DEGREES = r"-?\d{1,3}\.\d{3,15}"
_SHAPES = {
    "COORDINATES": rf"(?<![\d.]){_DEGREES} ?°? ?[ns]?[,;/ ] ?{_DEGREES}(?: ?°? ?[ew]\b)?"
    r"|(?<!\d)\d{1,3} ?° ?\d{1,2} ?['′] ?(?:[\d.]{1,8} ?[\"″] ?)?[nsew]\b"
    r"|(?<![\d.])\d{1,3}\.\d{2,15} ?(?:°|degrees)? ?(?:north|south|east|west|[nsew])\b",
    "POSTCODE": r"(?<![a-z0-9])(?:[a-z]{1,2}\d[a-z\d]? ?\d(?!st|nd|rd|th|am|pm|gb|kg)[abd-hjlnp-uw-z]{2}"
    r"|[a-z]\d[a-z] ?\d[a-z]\d|\d{5}-\d{4})(?![a-z0-9-])",
    "ID": r"(?<![a-z0-9])(?:[a-z]{1,2}\d{6,17}[a-z]?|[a-z]{2} \d\d \d\d \d\d [a-d])(?![a-z0-9])",
    "IP": r"(?<![a-z0-9:])[0-9a-f]{2}(?::[0-9a-f]{2}){5}(?![a-z0-9:])",
}
_SHAPE = re.compile("|".join(f"(?P<{kind}>{shape})" for kind, shape in _SHAPES.items()))
_COORDINATE_CUE = re.compile(build_cue("coordinate_cues") + r"(?:\"?[:=]| is| of|是)? ?\"?(?:-|minus |负)?$")
_IPV6 = re.compile(r"(?<![a-z0-9])(?:[0-9a-f]{0,4}:){2,7}[0-9a-f]{1,4}(?![a-z0-9:])")
_IBAN_START = re.compile(r"[a-z]{2}\d\d")
_EXTENSION = re.compile(r" ?(?:x|ext\.?) ?\d{1,6}|x(?![a-z])")
_LETTER_PREFIX = re.compile(r"(?:\+|(?<![a-z])plus |(?<![a-z])[a-z]{1,3}-?)?\(?\Z")
_ADDRESS_VERB = re.compile(build_cue("address_verbs") + r"[^\d.?!]{0,24}$")
_TRAILING_POSTCODE = re.compile(r'[^\d"]{0,80}\s(\d{4,6})(?=[\n,;?"]|\.(?!\d)| ?$)')
_STATED_CODE = re.compile(rf"(?!{_YEAR}(?!\d))\d[\d -]{{2,9}}\d(?<!00)")
_COPULA = re.compile(build_pattern("copulas") + ",? $")
_CLAUSE_END = re.compile(r"[.,!]?(?:$|\n)|[.,!] [a-z]")
_QUESTION = re.compile(build_pattern("amount_questions") + " $")
_TIME_CUE = re.compile(build_cue("time_cues") + " ?$")


def find_numbers(normalized: NormalizedText, words: Sequence[Word]) -> Iterator[Span]:
    text = normalized.lower
    for shape in _SHAPE.finditer(text):
        yield Span(*shape.span(), str(shape.lastgroup))
    for address in _IPV6.finditer(text):
        if _is_ip(address[0]):
            yield Span(*address.span(), "IP")
    for postcode in _POSTCODE.finditer(text):
        yield Span(*postcode.span(1), "POSTCODE")
    yield from _find_ibans(words)
    non_pii_mask = bytearray(len(text))
    for match in _NON_PII_NUMBER.finditer(text):
        if not _is_misformatted_pii(text, match):
            non_pii_mask[match.start() : match.end()] = b"\1" * len(match[0])
    numbers = [word for word in words if word.is_number and not non_pii_mask[word.start]]
    for run in _group_number_runs(text, numbers):
        if kind := _classify_run(text, run):
            start, end = run[0].start, run[-1].end
            if prefix := _LETTER_PREFIX.search(text, max(0, start - 6), start):
                start = prefix.start() + (prefix[0] == "(" and ")" not in text[start:end])
            extension = _EXTENSION.match(text, end)
            yield Span(start, extension.end() if extension else end, kind)


def find_trailing_postcodes(normalized: NormalizedText, addresses: Sequence[Span]) -> Iterator[Span]:
    """Find 4 to 6 digits that end a line or a phrase shortly after a street address, skipping any town."""
    for address in addresses:
        postcode = _TRAILING_POSTCODE.match(normalized.lower, address.end)
        if postcode and not _is_quantity(normalized.lower, postcode.start(1)):
            yield Span(*postcode.span(1), "POSTCODE")


def _is_misformatted_pii(text: str, match: re.Match[str]) -> bool:
    """Whether a cue shows that a match of `_NON_PII_NUMBER` is PII after all."""
    window = max(0, match.start() - CUE_WINDOW_CHARS), match.start()
    # Whisper groups a dictated number like an amount: "call 5,550,142".
    if match["grouped"] and (_get_cued_kind(text, *window) or _ADDRESS_VERB.search(text, *window)):
        return True
    # It also writes a dictated "nine oh three six" as "9.036".
    if match["decimal"] and _get_cued_kind(text, *window) not in (None, "NUMBER"):
        return True
    return bool(_COORDINATE_CUE.search(text, *window))


def _group_number_runs(text: str, numbers: Sequence[Word]) -> Iterator[list[Word]]:
    """Group consecutive numbers that only a separator divides."""
    run: list[Word] = []
    for word in numbers:
        if run and not _GAP.fullmatch(text, run[-1].end, word.start):
            yield run
            run = []
        run.append(word)
    if run:
        yield run


def _classify_run(text: str, run: Sequence[Word]) -> str | None:
    digits = "".join(word.key for word in run)
    if len(digits) < MIN_CUED_DIGITS:
        return None
    start, end = run[0].start, run[-1].end
    window_start = max(0, start - CUE_WINDOW_CHARS)
    gaps = [text[left.end : right.start] for left, right in pairwise(run)]
    dot_count = sum(bool(_DOTTED.fullmatch(gap)) for gap in gaps)
    if dot_count == 3 and len(digits) <= 12:
        separators = ["", *("." if _DOTTED.fullmatch(gap) else "" for gap in gaps)]
        if _is_ip("".join(separator + word.key for separator, word in zip(separators, run, strict=True))):
            return "IP"
    is_spoken_pair = dot_count == 2 and len(digits) > MIN_DIGITS and "." not in gaps
    if is_spoken_pair or (dot_count and _COORDINATE_CUE.search(text, window_start, start)):
        return "COORDINATES"
    if len(digits) in (17, 18) and ric.is_valid(digits.ljust(18, "X")):
        return "ID"
    cued_kind = _get_cued_kind(text, window_start, start)
    # A following unit exempts a single number, but not a dictated run: "一三八零零幺三八零零零个人号码".
    is_dictated = len(digits) >= MIN_DIGITS and (len(run) > 3 or len(digits) > 10)
    if not is_dictated and _UNIT.match(text, end):
        return None
    if len(run) <= 2 and not cued_kind and _QUANTITY_CUE.search(text, window_start, start):
        return None
    if len(digits) < MIN_DIGITS:
        is_spelled = len(run) == len(digits) >= MIN_SPELLED_DIGITS
        if is_spelled and not dot_count and not "123456".startswith(digits):
            return cued_kind or "NUMBER"
        if _is_quantity(text, start):
            return None
        if cued_kind and _ADJACENT_CUE.search(text, window_start, start):
            return cued_kind
        return "NUMBER" if len(digits) >= MIN_SPELLED_DIGITS and _is_stated_code(text, start, end) else None
    if cued_kind:
        return cued_kind
    if _is_arithmetic_sequence(run):
        return None
    if 13 <= len(digits) <= 19 and luhn.is_valid(digits):
        return "CARD"
    if [len(word.key) for word in run] == [3, 2, 4] and ssn.is_valid(digits):
        return "ID"
    # A failed checksum only changes the kind: a number with one ASR error is still PII.
    return "PHONE" if len(digits) <= 11 or _is_international_phone(digits) else "NUMBER"


def _is_stated_code(text: str, start: int, end: int) -> bool:
    """Treat a final "… is 5309" as a code whose cue ASR garbled, unless it is a year or a round number."""
    window = max(0, start - CUE_WINDOW_CHARS), start
    is_statement = _COPULA.search(text, *window) and not _QUESTION.search(text, *window)
    return bool(is_statement and _STATED_CODE.fullmatch(text, start, end) and _CLAUSE_END.match(text, end))


def _get_cued_kind(text: str, window_start: int, start: int) -> str | None:
    """Return the PII kind of the nearest preceding cue."""
    matches = {kind: cue.search(text, window_start, start) for kind, cue in _CUES.items()}
    cues = [(match.start(), kind != "NUMBER", kind) for kind, match in matches.items() if match]
    return max(cues)[2] if cues else None


def _is_quantity(text: str, start: int) -> bool:
    """A short number near "phone" or "card" may be a time or an amount: "phone him at seven thirty"."""
    before = text[max(0, start - CUE_WINDOW_CHARS) : start]
    return bool(_QUANTITY_CUE.search(before) or _TIME_CUE.search(before))


def _is_arithmetic_sequence(run: Sequence[Word]) -> bool:
    """True of a list such as "10, 20, 30, 40". Consecutive single digits may still be a phone number."""
    if len(run) < 4 or not all(1 < len(word.key) < 5 for word in run[2:]):
        return False
    steps = {int(right.key[:5]) - int(left.key[:5]) for left, right in pairwise(run)}
    return len(steps) == 1 and steps != {0}


def _is_ip(text: str) -> bool:
    try:
        return not ipaddress.ip_address(text).is_unspecified
    except ValueError:
        return False


def _is_international_phone(digits: str) -> bool:
    try:
        return phonenumbers.is_possible_number(phonenumbers.parse("+" + digits.lstrip("0")[:20]))
    except phonenumbers.NumberParseException:
        return False


def _find_ibans(words: Sequence[Word]) -> Iterator[Span]:
    for index, first in enumerate(words):
        prefix = "".join(word.key for word in words[index : index + 4])
        if len(first.key) > 2 or not _IBAN_START.match(prefix):
            continue
        account = ""
        for word in words[index : index + IBAN_LENGTHS.stop]:
            account += word.key
            if len(account) >= IBAN_LENGTHS.stop or not account.isascii():
                break
            if len(account) in IBAN_LENGTHS and iban.is_valid(account, check_country=False):
                yield Span(first.start, word.end, "IBAN")
                break
