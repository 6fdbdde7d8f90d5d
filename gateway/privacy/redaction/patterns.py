"""Detects email addresses and secrets, by their format or by surrounding cue words."""

import re
from collections.abc import Iterator, Sequence

from gateway.locales.normalization import HAN, HAS_HAN
from gateway.privacy.redaction.language_data import STOP_WORDS, build_cue, build_pattern, get_numbers
from gateway.privacy.redaction.text import NormalizedText, Span, Word

MAILBOX_WINDOW_CHARS = 96  # a local part has at most 64 characters, but its spoken form is longer
MAX_UNJOINED_WORDS = 2  # of a local part, with no "dot" between them: "mary jane at ..."
SHOPPING_WINDOW_CHARS = 8  # before the candidate local part
JOINER_WINDOW_CHARS = 40  # before a word of the local part
MAIL_CUE_WINDOW_CHARS = 32  # after a domain
MAX_CODE_PREFIX_LETTERS = 3
MAX_SECRET_CHARS = 160  # fits a twelve-word recovery phrase

_ALNUM = rf"[^\W_{HAN}]"
_DOT = build_cue("dot")
_AT = build_cue("at")
_JOINER = re.compile(rf"{_DOT}|{build_cue('joiners')}")
_RECENT_JOINER = re.compile(r"[a-z] (?:dot|underscore),?(?: (?!com\b|org\b|net\b)[a-z]{1,12}){1,2}$")
_PROVIDER = r"g ?mail|hot ?mail|outlook|yahoo|icloud|proton ?mail|qq|163|126"
_TLD = r"com|org|net|edu|gov|io|co|uk|de|cn|fr|info|me|us|ca|au|nl|se|no|eu|c o m"
_DOMAIN = re.compile(
    rf"(?P<sign>@) ?{_ALNUM}[a-z0-9-]{{0,62}}(?:(?:\.| ?{_DOT} ?)[a-z0-9][a-z0-9-]{{0,62}}){{1,6}}"
    rf"|(?:{_AT},?|[(\[]at[)\]]|@) ?"
    rf"(?:(?:(?:[a-z]\.? ){{1,12}}[a-z]\.? ?(?={_DOT})"
    rf"|(?:(?!{_AT})[a-z0-9{HAN}-]{{1,30}}? ){{0,2}}?[a-z0-9{HAN}-]{{1,40}}?)"
    rf"(?:(?:\.|,? ?{_DOT},? ?| ?[(\[]dot[)\]] ?)[a-z0-9-]{{1,30}}){{0,3}}"
    rf"(?:\.[a-z]{{2,10}}|(?:,? ?{_DOT},? ?| ?[(\[]dot[)\]] ?|\. )(?:{_TLD})|(?: dot )[a-z]{{2,10}})"
    rf"|{_PROVIDER})(?![a-z0-9])(?<!\. me)(?<!\. no)(?<!\. us)"
)
# Whisper often fuses "at" with the adjacent words: "i.larsenatexample.org".
_FUSED_EMAIL = re.compile(
    rf"(?<![a-z0-9._/@-])(?!www)(?:[a-z0-9._-]{{2,40}}(?:gmail|hotmail|outlook|yahoo|icloud)(?<!\.yahoo)"
    rf"|[a-z0-9]{{1,20}}[._-][a-z0-9._-]{{3,30}}[ae][td][a-z0-9-]{{4,30}}"
    rf"|[a-z0-9-]{{0,30}}underscore[a-z0-9-]{{3,60}})\.(?:{_TLD})(?![a-z0-9/])"
    # In Mandarin, it transcribes "at" as arbitrary homophones.
    rf"|(?<![a-z0-9._-])[a-z0-9._-]{{2,40}}? ?[{HAN}]{{0,2}} ?(?<![a-z] )(?:{_PROVIDER}) ?{_DOT} ?(?:{_TLD})"
)
_STANDALONE_DOMAIN = re.compile(
    rf"(?<![a-z0-9._/@:=-])(?!www\.)[a-z0-9][a-z0-9._-]{{2,60}}(?:\.| dot )(?:{_TLD})(?![a-z0-9/_]|\.[a-z])"
)
_FUSED_AT = re.compile(r"[a-z0-9]{3}at[a-z]{4}|mail\.|[a-z]\d{1,4}[a-z]{3}")
_MAIL_CUE = re.compile(build_cue("mail_cues"))
_SITE_CUE = re.compile(build_cue("shopping_cues", "site_cues") + r"[^.?!]{0,32}$")
# Words that are spelled out letter by letter are mostly names.
_SPELLED = re.compile(r"(?<![a-z0-9'])[a-z](?:(?:-|,? |\. ?)[a-z](?![a-z0-9'])){3,64}")
_MAILBOX_WORD = re.compile(rf"(?:{_ALNUM}|[._+'-])+|{_JOINER.pattern}|[{HAN}]")
_SHOPPING = re.compile(build_cue("shopping_cues"))
_NUMBER_WORDS = frozenset(get_numbers("numbers"))

_SECRET_CUE = build_cue("secret_cues")
_CODE_CUE = build_cue("code_cues")
_LINK = build_cue("secret_links").replace("(?<![a-z])", "(?:(?<![a-z])|(?='))")
_CUE = re.compile(rf"(?P<secret>{_SECRET_CUE})|{_CODE_CUE}")
_LINKED = re.compile(rf"{build_pattern('secret_purpose')}?(?:[,?]? ?{_LINK}[,:.]?|[\"']? ?[:=]) {{0,4}}")
# Whisper writes a comma for a pause: "the password, lemon, rocket 5".
_PAUSE = re.compile(rf", (?=(?:[a-z]{{1,16}},? ){{0,3}}{build_pattern('house_number')}\b)")
_FIELD = re.compile(
    r"(?<![a-z])(?:token|secret|auth(?:orization)?|signature|cookie)[\"']? ?[:=] ?[\"']?"
    r"(?:bearer |basic )?([^\s\"'&,;{}\[\]]{6,4096})|[?&](?:key|sig|appid|pass|pw)=([^\s\"'&]{4,4096})"
    r"|\bbearer ((?=[a-z]{0,40}[0-9._-])[a-z0-9._~+/=-]{8,4096})|://([^\s/:@]{0,64}:[^\s/@]{1,128})@"
    r"|(-----begin [a-z ]{0,20}private key-----[a-z0-9+/=\s]{0,8192}(?:-----end [a-z ]{0,32}-----)?)"
)
_QUOTED = re.compile(r"([\"'])(.{1,512}?)\1(?![a-z0-9])")
# Whisper inserts punctuation into passwords, so up to two words after a comma or period are included.
_FRAGMENT = r"\S{1,12}(?: \S{1,12})?"
_SECRET_END = re.compile(
    rf"[?;](?:\s|$)|\.$|\.\s(?!{_FRAGMENT}$)|[\n。\"]|&\w{{1,20}}="
    rf"|,(?! ?{_FRAGMENT}(?:[,.]|$)| (?:[a-z]{{1,12}} )?\d)"
    rf"|,(?=[{HAN}]{{2}})|,? ?{build_cue('secret_ends')}|$"
)
_NON_SECRET_WORD = re.compile(build_cue("non_secret_words"))
_TRAILING_CUE = re.compile(rf"{build_cue('secret_trailing_links')} ?(?:{_SECRET_CUE}|{_CODE_CUE})")
_ANY_WORD = re.compile(rf"{_ALNUM}+|[{HAN}]")
_LONG_TOKEN = re.compile(r"[A-Za-z0-9_-]{16,}(?:\.[A-Za-z0-9_-]{16,}){0,2}={0,2}")
_KEY_PREFIX = re.compile(r"(?:[sprh][kf]|gh[pousr]|xox[a-z]|glpat|github_pat)[-_]|AKIA|AIza|eyJ")
_LETTER_DIGIT_PAIR = re.compile(r"[A-Za-z]\d|\d[A-Za-z]")


def find_patterns(normalized: NormalizedText, words: Sequence[Word]) -> Iterator[Span]:
    text = normalized.lower
    yield from _find_emails(text)
    yield from _find_garbled_emails(normalized)
    yield from _find_cued_secrets(text, words)
    yield from _find_secrets_before_cue(text)
    for field in _FIELD.finditer(text):
        yield Span(*field.span(field.lastindex or 0), "SECRET")
    for token in _LONG_TOKEN.finditer(normalized.text):
        if _KEY_PREFIX.match(token[0]) or len(_LETTER_DIGIT_PAIR.findall(token[0])) >= 4:
            yield Span(*token.span(), "SECRET")
    for fused in _FUSED_EMAIL.finditer(text):
        yield Span(*fused.span(), "EMAIL")
    for spelled in _SPELLED.finditer(text):
        yield Span(*spelled.span(), "TERM")


def _find_emails(text: str) -> Iterator[Span]:
    """Match each domain, then extend the span left over the words that can belong to its local part."""
    for domain in _DOMAIN.finditer(text):
        start, unjoined_count, precedes_joiner = domain.start(), 0, False
        for word in reversed(list(_MAILBOX_WORD.finditer(text, max(0, start - MAILBOX_WINDOW_CHARS), start))):
            key = word[0]
            if text[word.end() : start] not in ("", " ", ", "):
                break
            is_joiner = bool(_JOINER.fullmatch(key))
            is_spelled = key in _NUMBER_WORDS or key.isdigit() or (key.isascii() and len(key.strip(".")) == 1)
            is_written = bool(domain["sign"]) and word.end() == domain.start() and key.isascii()
            # "farida dot, had it at ...": ASR split the word between "dot" and "at".
            window_start = max(0, word.end() - JOINER_WINDOW_CHARS)
            is_after_joiner = not domain["sign"] and _RECENT_JOINER.search(text, window_start, word.end())
            if not (is_joiner or precedes_joiner or is_spelled or is_written or is_after_joiner):
                is_boundary = key in STOP_WORDS or key.endswith((".", "'s"))
                changes_script = HAS_HAN.match(key) and text[start].isascii() and start < domain.start()
                if is_boundary or changes_script or unjoined_count == MAX_UNJOINED_WORDS:
                    break
                unjoined_count += 1
            if (is_written or precedes_joiner or "." in key) and not is_spelled:
                unjoined_count = MAX_UNJOINED_WORDS
            start, precedes_joiner = word.start() + key.startswith("'"), is_joiner
            if is_written and not _JOINER.search(text, max(0, start - 12), start):
                break
        is_shop_domain = (
            not domain["sign"]
            and text[start : domain.start()].replace(" ", "").isalpha()
            and not _JOINER.search(text, start, domain.start())
            and _SHOPPING.search(text, max(0, start - SHOPPING_WINDOW_CHARS), domain.start())
            and not re.search(_PROVIDER, domain[0])
        )
        if start < domain.start() and not is_shop_domain:
            yield Span(start, domain.end(), "EMAIL")


def _find_garbled_emails(normalized: NormalizedText) -> Iterator[Span]:
    """ASR often loses "at", and writes "My email is Daniel Coroad, jeanmail.com"."""
    text = normalized.lower
    for domain in _STANDALONE_DOMAIN.finditer(text):
        start = domain.start()
        window_start = max(0, start - MAILBOX_WINDOW_CHARS)
        has_mail_cue = _MAIL_CUE.search(text, window_start, domain.end() + MAIL_CUE_WINDOW_CHARS)
        if _SITE_CUE.search(text, window_start, start) or not (has_mail_cue or _FUSED_AT.search(domain[0])):
            continue
        for word in list(_MAILBOX_WORD.finditer(text, window_start, start))[: -MAX_UNJOINED_WORDS - 2 : -1]:
            is_separator = word[0] in ("at", "and", "a") and word.end() + 1 == domain.start()
            if text[word.end() : start] not in (" ", ", ") or not word[0].isascii():
                break
            if not is_separator and (word[0] in STOP_WORDS or _MAIL_CUE.fullmatch(word[0])):
                break
            start = word.start()
        if text[start : domain.start()] == "at ":  # with no local part before it, it is a preposition
            start = domain.start()
        yield Span(start, domain.end(), "EMAIL")


def _find_cued_secrets(text: str, words: Sequence[Word]) -> Iterator[Span]:
    number_ends = {word.start: word.end for word in words if word.is_number}
    for cue in _CUE.finditer(text):
        link = _LINKED.match(text, cue.end())
        start = link.end() if link else cue.end() + text.startswith(" ", cue.end())
        if not link and (pause := _PAUSE.match(text, cue.end())):
            start = pause.end()
        if link and (quoted := _QUOTED.match(text, start)):
            start, end = quoted.span(2)
        elif text[start : start + 1] in ("", *"{[\n\"',.?。)"):
            continue
        else:
            stop = _SECRET_END.search(text, start + 1, start + MAX_SECRET_CHARS)
            end = stop.start() if stop else start + 1
            if link and link[0].endswith("="):
                end = start + len(text[start:end].split(" ")[0])
        value = text[start:end]
        if cue["secret"]:
            content_words = set(_ANY_WORD.findall(_NON_SECRET_WORD.sub(" ", value))) - STOP_WORDS
            first = value.split(" ")[0]
            # Without a link such as "is", the next words usually continue the sentence instead.
            is_secret_word = first.isascii() and first not in STOP_WORDS and not _NON_SECRET_WORD.match(first)
            if content_words and (link or start in number_ends or is_secret_word):
                yield Span(start, end, "SECRET")
        elif code := _match_code(text, start, end, number_ends):
            yield code


def _match_code(text: str, start: int, end: int, number_ends: dict[int, int]) -> Span | None:
    """Span from `start` to the end of a run of numbers that begins within `MAX_CODE_PREFIX_LETTERS`."""
    numbers: list[int] = []
    for offset in range(start, end):
        if offset > (numbers[-1] + len(", dash ") if numbers else start + MAX_CODE_PREFIX_LETTERS):
            break
        if not numbers and text[offset] == " ":
            break
        if offset in number_ends:
            numbers.append(number_ends[offset])
    if not numbers or (len(numbers) == 1 and numbers[0] - start < 3):
        return None
    rest = re.match("[a-z]*", text[numbers[-1] : end])
    return Span(start, numbers[-1] + (rest.end() if rest else 0), "SECRET")


def _find_secrets_before_cue(text: str) -> Iterator[Span]:
    """As in "blue otter nine is the wifi password"."""
    for cue in _TRAILING_CUE.finditer(text):
        start = end = cue.start() - text.endswith(" ", 0, cue.start())
        for word in reversed(list(_MAILBOX_WORD.finditer(text, max(0, end - MAILBOX_WINDOW_CHARS), end))):
            key = word[0]
            if len(text[word.end() : start].strip("!@#$%*")) > 1 or key in STOP_WORDS or key.endswith("."):
                break
            if not key.isascii() and key not in _NUMBER_WORDS:
                break
            start = word.start()
        if start < end:
            yield Span(start, end, "SECRET")
