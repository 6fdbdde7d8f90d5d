"""Decodes a text file of unknown encoding."""

from typing import NamedTuple

# What phones, Excel, Outlook and Notepad write for the supported languages.
ENCODINGS = (
    "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252", "cp1251", "gb18030", "big5",
)  # fmt: skip
AMBIGUITY_RATIO = 0.8  # of the second candidate's confidence to the first's
_REMEDIATION = "Save it again with the encoding UTF-8"


class DecodingError(ValueError):
    """The message is a clause about the file, with no final period."""


class DecodedText(NamedTuple):
    text: str  # with no byte order mark, and "\n" for each line ending
    encoding: str


def decode_text(data: bytes) -> DecodedText:
    """Raises DecodingError if `data` is binary, or if two of ENCODINGS fit it about equally well."""
    import chardet  # here, since its models take 35 MB and most processes decode no file

    best, *others = chardet.detect_all(
        data,
        ignore_threshold=True,
        include_encodings=ENCODINGS,
        no_match_encoding=None,
        max_bytes=len(data) + 1,
    )
    if not (encoding := best["encoding"]):
        raise DecodingError(f"it is not text in a supported encoding. {_REMEDIATION}")
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        raise DecodingError(f"byte {error.start} is not valid {encoding}. {_REMEDIATION}") from None
    for other in others:
        is_close = other["confidence"] > best["confidence"] * AMBIGUITY_RATIO
        if is_close and data.decode(other["encoding"] or encoding, "replace") != text:
            raise DecodingError(
                f"its encoding is ambiguous: {encoding} or {other['encoding']}. {_REMEDIATION}"
            )
    return DecodedText(text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n"), encoding)
