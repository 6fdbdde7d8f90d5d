"""The line syntax that vCard and iCalendar share. It tolerates what the libraries' own readers refuse."""

import quopri
import re
from collections.abc import Iterator
from typing import NamedTuple

from gateway.core.text_files.decoding import decode_text

# The optional prefix is a vCard group. Android puts custom labels, with any characters, in the parameters.
_PROPERTY = re.compile(r'(?:[\w-]+\.)?([A-Za-z][\w-]*) *((?:;(?:[^":]|"[^"]*")*+)?):(.*)', re.DOTALL)
_QUOTED_PRINTABLE = re.compile(r";\s*(?:ENCODING=)?QUOTED-PRINTABLE", re.IGNORECASE)
_CHARSET = re.compile(r';\s*CHARSET="?([\w-]+)"?', re.IGNORECASE)
_SPLIT_CHARACTER = re.compile(rb"(?<=[\x80-\xff])\r?\n[ \t](?=[\x80-\xff])")
_DELIMITER = re.compile(r"(?:BEGIN|END):V[A-Z]+\s*$", re.IGNORECASE)


class Property(NamedTuple):
    name: str  # in upper case
    parameters: str  # each with its leading semicolon
    value: str

    def decode_value(self) -> Property:
        """Undo quoted-printable encoding. Raises ValueError."""
        parameters = _CHARSET.sub("", self.parameters)
        if not _QUOTED_PRINTABLE.search(parameters):
            return self._replace(parameters=parameters)
        charset = _CHARSET.search(self.parameters)
        try:
            data = quopri.decodestring(self.value.encode(charset[1] if charset else "utf-8"))
            value = data.decode(charset[1]) if charset else decode_text(data).text
        except LookupError, ValueError:
            raise ValueError(f"{self.name} is not valid quoted-printable text in its CHARSET") from None
        return Property(self.name, _QUOTED_PRINTABLE.sub("", parameters), re.sub(r"\r\n?|\n", r"\\n", value))


def join_split_characters(data: bytes) -> bytes:
    """Lines are folded at 75 bytes, which can be inside a multi-byte character."""
    return _SPLIT_CHARACTER.sub(b"", data)


def parse_property(line: str) -> Property | None:
    match = _PROPERTY.fullmatch(line)
    return Property(match[1].upper(), match[2], match[3].strip()) if match else None


def unfold_lines(text: str) -> Iterator[tuple[int, str]]:
    """Each non-empty logical line, with the number of its first physical line."""
    start, chunks, is_quoted = 0, list[str](), False
    for number, line in enumerate(text.split("\n"), 1):
        is_delimiter = _DELIMITER.match(line.lstrip())
        if is_quoted and chunks[-1].rstrip().endswith("=") and not is_delimiter:
            chunks[-1:] = chunks[-1].rstrip()[:-1], line
        elif chunks and line[:1] in (" ", "\t") and not is_delimiter:
            chunks.append(line[1:])
        elif line.strip():
            if chunks:
                yield start, "".join(chunks).strip()
            start, chunks = number, [line]
            is_quoted = bool(_QUOTED_PRINTABLE.search(line.partition(":")[0]))
    if chunks:
        yield start, "".join(chunks).strip()
