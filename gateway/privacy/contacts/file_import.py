"""Parses address book exports: vCard 2.1, 3 and 4, and CSV."""

import csv
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from vobject.icalendar import stringToTextValues
from vobject.vcard import splitFields

from gateway.core.text_files import content_lines
from gateway.core.text_files.decoding import DecodingError, decode_text
from gateway.core.text_files.report import ImportReport
from gateway.locales.normalization import HAN
from gateway.privacy.contacts.csv_columns import MAX_HEADER_CHARS, NAME_FIELDS, classify_columns

MAX_FILE_BYTES = 32 * 1024 * 1024  # allows for embedded photos
MAX_CONTACTS = 10_000
MAX_FIELD_CHARS = 2_000
MAX_VALUES_PER_FIELD = 100
MAX_TITLE_ROWS = 10  # rows that may precede a CSV header
MAX_IGNORED_NAMES = 200
MIN_PHONE_DIGITS = 7  # fewer digits make a short code

_VCARD_FIELDS = {"FN": "name", "ORG": "company", "TEL": "phone", "EMAIL": "email"}
_VCARD_CONTENT = re.compile(r"(?:[\w-]+\.)?(?:FN|N|NICKNAME|ORG|TEL|EMAIL|ADR)[;:]", re.IGNORECASE)
_VCARD_METADATA = {"VERSION", "PRODID", "REV", "UID", "X-ABLABEL", "X-ABADR", "X-ABUID"}
_ANDROID_NICKNAME = re.compile(r"^X-ANDROID-CUSTOM([^:]*):vnd\.android\.cursor\.item/nickname;([^;]*).*")
# Terminal escape sequences, NUL padding, and the direction marks that phones put around numbers.
_INVISIBLE = re.compile(r"\x1b(?:\[[\d;]*m)?|[\0\u200e\u200f\u202a-\u202e\ufeff]")
_CHINESE = re.compile(f"[{HAN}]+")
_EMAIL = re.compile(r"[^\s<>()\"@,;:，；、]+@[^\s<>()\"@,;:/，；、]+")
_PHONE = re.compile(r"[+(]*\d[\d\s()./-]{4,}\d")
_ROUNDED_NUMBER = re.compile(r"\d(?:[.,]\d+)?E\+\d+", re.IGNORECASE)

type Fields = defaultdict[str, list[str]]


class ContactsError(ValueError):
    """The file cannot be read; the message names the line and the cause."""


@dataclass(frozen=True)
class Contact:
    name: str  # empty for a number or address that was saved without one
    nicknames: tuple[str, ...] = ()
    phones: tuple[str, ...] = ()
    emails: tuple[str, ...] = ()
    addresses: tuple[str, ...] = ()


@dataclass
class ContactFile:
    report: ImportReport
    contacts: list[Contact] = field(default_factory=list)
    ignored_names: list[str] = field(default_factory=list)  # of columns or properties that held a value

    def add_ignored_name(self, name: str) -> None:
        name = name.strip()[:MAX_HEADER_CHARS]
        if len(self.ignored_names) < MAX_IGNORED_NAMES and name not in self.ignored_names:
            self.ignored_names.append(name)


def read_contacts(data: bytes) -> ContactFile:
    """Skip and report each invalid entry. Raises `ContactsError` if no entry is valid."""
    if len(data) > MAX_FILE_BYTES:
        raise ContactsError(f"the file is larger than {MAX_FILE_BYTES >> 20} MiB; export it without photos")
    if data.startswith(b"PK\x03\x04"):
        raise ContactsError("the file is a workbook or a ZIP archive; export it as vCard or CSV")
    if b"BEGIN:VCARD" in data[:4096]:
        data = content_lines.join_split_characters(data)
    try:
        text, encoding = decode_text(data)
    except DecodingError as error:
        raise ContactsError(str(error)) from None
    result = ContactFile(ImportReport(encoding))
    is_vcard = re.search(r"^[ \t]*BEGIN:VCARD[ \t]*$", text[:4096], re.IGNORECASE | re.MULTILINE)
    for line_number, fields in (_read_vcards if is_vcard else _read_rows)(text, result):
        try:
            result.contacts.append(_build_contact(fields, line_number, result.report))
        except ValueError as error:
            result.report.skip_entry(line_number, "a contact", error)
        if len(result.contacts) > MAX_CONTACTS:
            raise ContactsError(f"line {line_number}: more than {MAX_CONTACTS} contacts")
    if result.report.skipped_count and not result.contacts:
        raise ContactsError("; ".join(result.report.warnings[:3]))
    return result


def _build_contact(fields: Fields, line_number: int, report: ImportReport) -> Contact:
    """Raises `ValueError` if a field exceeds its limits or all fields are empty."""
    for name, values in fields.items():
        if len(values) > MAX_VALUES_PER_FIELD or any(len(value) > MAX_FIELD_CHARS for value in values):
            limits = f"{MAX_VALUES_PER_FIELD} values or {MAX_FIELD_CHARS} characters"
            raise ValueError(f"its {name} has more than {limits}")
    phones: list[str] = []
    for value in _clean_values(fields["phone"]):
        if _ROUNDED_NUMBER.fullmatch(value):
            report.add_warning(line_number, f"ignored the phone number {value}: a spreadsheet rounded it")
        elif any(map(str.isdigit, value)):
            phones += _split_phones(value)
        else:
            report.add_warning(line_number, f"ignored the phone number {value!r}: it has no digits")
    emails: list[str] = []
    for value in _clean_values(fields["email"]):
        is_single_address = re.fullmatch(r"[^@<(,;]+@[^@<(,;]+", value)  # so its spaces are typos
        emails += (addresses := _EMAIL.findall(value.replace(" ", "") if is_single_address else value))
        if not addresses:
            report.add_warning(line_number, f"ignored {value!r}: it is not an email address")
    name, *aliases = _build_names(fields) or [""]
    nicknames = tuple(alias for alias in _clean_values([*aliases, *fields["nickname"]]) if alias != name)
    contact = Contact(name, nicknames, *map(_clean_values, (phones, emails, fields["address"])))
    if contact == Contact(""):
        raise ValueError("it has no name, phone number or address")
    return contact


def _clean_values(values: Iterable[str]) -> tuple[str, ...]:
    """Return the distinct non-empty values, each collapsed to one line."""
    normalized = (unicodedata.normalize("NFC", _INVISIBLE.sub("", value)) for value in values)
    cleaned = (" ".join(re.sub(r"\s*\n\s*", ", ", value.strip()).split()) for value in normalized)
    return tuple(dict.fromkeys(value for value in cleaned if any(map(str.isalnum, value))))


def _split_phones(value: str) -> list[str]:
    """A separator can also be part of one number, as in "0171/2345678"."""
    parts = re.split(r"[;,/|；，、]| or ", value)
    return parts if all(sum(map(str.isdigit, part)) >= MIN_PHONE_DIGITS for part in parts) else [value]


def _build_names(fields: Fields) -> list[str]:
    """Return the display name, then the structured name if its letters differ."""
    given, middle, family = (_clean_values(fields[name]) for name in ("given", "middle", "family"))
    parts = [*given, *middle, *family]
    full_name = "".join([*family, *middle, *given]) if _CHINESE.fullmatch("".join(parts)) else " ".join(parts)
    names = list(_clean_values(fields["name"]))
    if parts and not (names and sorted(_get_letters(names[0])) == sorted(_get_letters(full_name))):
        names.append(full_name)
    return names or list(_clean_values(fields["company"])[:1])


def _get_letters(text: str) -> str:
    return "".join(filter(str.isalnum, text.casefold()))


def _has_personal_name(fields: Fields) -> bool:
    return any(value.strip() for name in ("name", "given", "family") for value in fields[name])


def _read_vcards(text: str, result: ContactFile) -> Iterator[tuple[int, Fields]]:
    card: Fields | None = None
    start, report = 0, result.report
    for line_number, line in content_lines.unfold_lines(text):
        line = _ANDROID_NICKNAME.sub(r"NICKNAME\1:\2", line)
        if line.upper() == "BEGIN:VCARD":
            if card is not None:
                report.skip_entry(start, "a contact", "it has no END:VCARD")
            card, start = defaultdict(list), line_number
        elif card is None:
            if _VCARD_CONTENT.match(line):
                report.add_warning(line_number, "ignored a property outside BEGIN:VCARD and END:VCARD")
        elif line.upper() == "END:VCARD":
            if _has_personal_name(card) and any(card["company"]):
                result.add_ignored_name("ORG")
            yield start, card
            card = None
        elif not (parsed := content_lines.parse_property(line)):
            if not re.fullmatch(r"[A-Za-z0-9+/=]+", line):  # vCard 2.1 need not indent a photo's lines
                report.add_warning(line_number, "ignored a line that is not a valid vCard property")
        elif _VCARD_CONTENT.match(f"{parsed.name}:"):
            try:
                for name, value in _parse_fields(parsed):
                    card[name].append(value)
            except ValueError as error:
                report.add_warning(line_number, f"ignored a property: {error}")
        elif parsed.value and parsed.name not in _VCARD_METADATA:
            result.add_ignored_name(parsed.name)
    if card is not None:
        report.skip_entry(start, "a contact", "it has no END:VCARD; the file may be truncated")


def _parse_fields(line: content_lines.Property) -> Iterable[tuple[str, str]]:
    """Raises `ValueError` if the value is too long or cannot be decoded."""
    if len(line.value) > MAX_FIELD_CHARS * 9:  # the quoted-printable length of a Chinese character
        raise ValueError(f"{line.name} is longer than {MAX_FIELD_CHARS} characters")
    # Android's custom label has an encoding of its own, in parentheses.
    text = line._replace(parameters=re.sub(r"\([^()]*\)", "", line.parameters)).decode_value().value
    text = text.removesuffix("\\")  # vobject fails on an incomplete escape
    if line.name == "NICKNAME":
        return [("nickname", value) for value in stringToTextValues(text)]
    parts = [", ".join(part) if isinstance(part, list) else part for part in splitFields(text)]
    if line.name == "N":
        return zip(("family", "given", "middle"), parts, strict=False)
    if line.name == "ADR":
        # The street comes first, since an address's first line is also matched by itself.
        return [("address", ", ".join(filter(str.strip, [*parts[2:3], *parts[:2], *parts[3:]])))]
    if line.name == "ORG":
        parts = parts[:1]
    value = "; ".join(part for part in parts if part and not re.match(r"[\w-]+=", part))  # not ";ext=5"
    return [(_VCARD_FIELDS[line.name], re.sub("^(?:tel|mailto):", "", value, flags=re.IGNORECASE))]


def _split_line(line: str, delimiter: str) -> list[str]:
    return next(csv.reader([line[: MAX_FIELD_CHARS * 8]], delimiter=delimiter, skipinitialspace=True), [])


def _find_header(lines: Sequence[str]) -> tuple[int, str]:
    """Return the line index and the delimiter that yield the most recognized columns."""
    scores = {}
    for index, line in enumerate(lines[:MAX_TITLE_ROWS]):
        for delimiter in ",;\t|":
            fields = set(classify_columns(_split_line(line, delimiter)))
            if fields & NAME_FIELDS:
                scores[index, delimiter] = len(fields - {"ignored"}), len(fields)
    if not scores:
        raise ContactsError('line 1: neither BEGIN:VCARD nor a CSV header with "Name" or "First Name"')
    return max(scores, key=scores.__getitem__)


def _iter_csv_rows(
    lines: Sequence[str], index: int, delimiter: str, report: ImportReport
) -> Iterator[tuple[int, list[str]]]:
    """Yield (line number, row). After a quoting error, parsing resumes on the row's second line."""
    while index < len(lines):
        remaining = (lines[line_index] + "\n" for line_index in range(index, len(lines)))
        reader = csv.reader(remaining, delimiter=delimiter, skipinitialspace=True, strict=True)
        try:
            yield index + 1, next(reader)
            index += reader.line_num
        except csv.Error as error:
            if lines[index].count('"') % 2 or len(lines[index]) > MAX_FIELD_CHARS * 8:
                report.skip_entry(index + 1, "a row", f"invalid quoting ({error})")
            else:  # text or a space follows a closing quote
                yield index + 1, _split_line(lines[index], delimiter)
            index += 1


def _read_rows(text: str, result: ContactFile) -> Iterator[tuple[int, Fields]]:
    lines = text.split("\n")
    index, delimiter = _find_header(lines)
    headers = _split_line(lines[index], delimiter)
    columns = classify_columns(headers)
    for line_number, row in _iter_csv_rows(lines, index + 1, delimiter, result.report):
        if row == headers or not any(map(str.strip, row)):
            continue
        if any(map(str.strip, row[len(columns) :])):
            cause = f"more cells than the header has; quote cells that contain {delimiter!r}"
            result.report.skip_entry(line_number, "a row", cause)
            continue
        fields: Fields = defaultdict(list)
        for column_index, (column, cell) in enumerate(zip(columns, map(str.strip, row), strict=False)):
            if column in ("phone", "detail"):
                # Spreadsheets protect a number as '+44 or ="0171", or export it as a float.
                cell = re.sub(r"""^'|^="(.*)"$|^(\d+)\.0$""", r"\1\2", cell)
            column = _classify_cell(cell) if column == "detail" else column
            if cell and column == "ignored":
                result.add_ignored_name(headers[column_index].strip() or f"column {column_index + 1}")
            elif cell:
                fields[column] += cell.split(":::")  # Google's separator
        if fields["company"] and _has_personal_name(fields):
            result.add_ignored_name(headers[columns.index("company")])
        _complete_structured_name(fields, columns)
        yield line_number, fields


def _classify_cell(value: str) -> str:
    if _EMAIL.search(value[:MAX_FIELD_CHARS]):
        return "email"
    return "phone" if _PHONE.match(value) or _ROUNDED_NUMBER.fullmatch(value) else "ignored"


def _complete_structured_name(fields: Fields, columns: Sequence[str]) -> None:
    """The column "Name" is the given name beside "Surname", and the family name beside "Vorname"."""
    for present, missing in (("given", "family"), ("family", "given")):
        if missing not in columns and fields[present] and fields["name"]:
            name, part = fields["name"][0].casefold(), fields[present][0].casefold()
            if f" {part} " in f" {name.replace(',', ' ')} " or (_CHINESE.match(name) and part in name):
                del fields[present]
            else:
                fields[missing] = fields.pop("name")
