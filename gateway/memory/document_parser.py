"""Parses a document into sections. Runs as a subprocess, to isolate the parsers' memory use and crashes.

Prints JSON: a list of [heading, text], or an error message.
"""

import json
import os
import re
import resource
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from gateway.core.text_files.decoding import DecodingError, decode_text

MAX_MEMORY_BYTES = 1 << 30
MAX_CHARS = 2_000_000  # per document: about 800 pages

_BLOCK_TAGS = re.compile(r"^(?:p|div|br|li|tr|dt|dd|h[1-6]|summary|caption|blockquote|pre)$")

Section = tuple[str, str]


def _get_inline_text(token_type: str, content: str) -> str:
    if token_type == "html_inline":
        return " " if re.match(r"</?(?:br|td|th|li|p|div)\b", content, re.IGNORECASE) else ""
    return " " if token_type.endswith("break") else content


def _extract_html_text(html: str) -> str:
    """One line per block element or table row."""
    from bs4 import BeautifulSoup

    page = BeautifulSoup(" ".join(html.split()), "html.parser")
    for element in page(["td", "th"]):
        element.append(", " if element.find_next_sibling(["td", "th"]) else ";")
    for element in page(_BLOCK_TAGS):
        element.insert_before("\n")
        element.insert_after("\n")
    return "\n".join(filter(None, (" ".join(line.split()) for line in page.get_text().split("\n"))))


def _parse_markdown(text: str) -> Iterator[Section]:
    from markdown_it import MarkdownIt

    heading, lines, in_heading, cells = "", list[str](), False, list[str]()
    for token in MarkdownIt("commonmark").enable("table").parse(text):
        inline_text = "".join(_get_inline_text(child.type, child.content) for child in token.children or ())
        if token.type == "heading_open":
            yield heading, "\n".join(lines)
            lines, in_heading = [], True
        elif token.type == "inline" and in_heading:
            heading, in_heading = inline_text, False
        elif token.type == "inline":
            lines.append(inline_text)
        elif token.type in ("fence", "code_block"):
            lines.append(token.content)
        elif token.type == "html_block":
            lines.append(_extract_html_text(token.content))
        elif token.type == "tr_open":
            cells, lines = lines, []
        elif token.type == "tr_close":  # one line per row, so that chunking does not split it
            lines = [*cells, ", ".join(lines) + ";"]
    yield heading, "\n".join(lines)


def _parse_html(path: Path) -> Iterator[Section]:
    from bs4 import BeautifulSoup
    from markdownify import MarkdownConverter

    page = BeautifulSoup(path.read_bytes(), "html.parser")  # detects the declared charset
    for element in page(["head", "script", "style", "nav", "template"]):
        element.extract()
    return _parse_markdown(MarkdownConverter(heading_style="ATX", escape_misc=True).convert_soup(page))


def _parse_pdf(path: Path) -> Iterator[Section]:
    """Uses the bookmarks as headings."""
    from pypdf import PdfReader

    reader, heading = PdfReader(path), ""
    items = [item for entry in reader.outline for item in (entry if isinstance(entry, list) else [entry])]
    bookmarks = [item for item in items if not isinstance(item, list)]  # the top two levels
    headings = {reader.get_destination_page_number(bookmark): str(bookmark.title) for bookmark in bookmarks}
    for page_number, page in enumerate(reader.pages):
        heading = headings.get(page_number, heading)
        if text := " ".join(page.extract_text().split()):  # skip scanned pages, even if bookmarked
            yield heading, text


def _parse_docx(path: Path) -> Iterator[Section]:
    """Uses heading-style paragraphs as headings. Page headers and footers come last."""
    import docx
    from docx.oxml.parser import parse_xml

    document, heading, lines = docx.Document(str(path)), "", list[str]()
    heading_style_ids = {
        style.style_id for style in document.styles if re.match(r"Heading \d|Title$", style.name or "")
    }
    # Unlike `iter_inner_content`, this also finds what is inside content controls.
    for element in document.element.body.xpath(
        ".//*[self::w:p or self::w:tbl][not(ancestor::w:tbl or ancestor::w:p)]"
    ):
        if element.tag.endswith("}tbl"):
            lines += [", ".join(map(_extract_docx_text, row.tc_lst)) + ";" for row in element.tr_lst]
        elif element.style in heading_style_ids:
            yield heading, "\n".join(lines)
            heading, lines = _extract_docx_text(element), []
        else:
            lines.append(_extract_docx_text(element))
    yield heading, "\n".join(lines)
    for relationship in document.part.rels.values():
        if relationship.reltype.endswith(("/header", "/footer", "/footnotes", "/endnotes")):
            yield "", _extract_docx_text(parse_xml(relationship.target_part.blob))


def _extract_docx_text(element: Any) -> str:
    """Includes tracked insertions and text boxes, which `Paragraph.text` omits."""
    chunks = (
        (node.text or "") if node.tag.endswith("}t") else " "
        for node in element.iter("{*}t", "{*}p", "{*}tab", "{*}br")
        if next(node.iterancestors("{*}Fallback", "{*}moveFrom"), None) is None  # these contain duplicates
    )
    return " ".join("".join(chunks).split())


def parse_document(path: Path) -> list[Section] | str:
    try:
        match path.suffix.lower():
            case ".pdf":
                sections = list(_parse_pdf(path))
            case ".docx":
                sections = list(_parse_docx(path))
            case ".html" | ".htm":
                sections = list(_parse_html(path))
            case ".txt":  # lines are hard-wrapped, so only a blank line ends a paragraph
                paragraphs = re.split(r"\n\s*\n", decode_text(path.read_bytes()).text)
                sections = [("", "\n".join(" ".join(paragraph.split()) for paragraph in paragraphs))]
            case _:
                sections = list(_parse_markdown(decode_text(path.read_bytes()).text))
    except DecodingError as error:
        return f"It cannot be read: {error}."
    except OSError as error:
        return f"It cannot be read: {error.strerror}."
    except Exception as error:
        return f"It is damaged or password-protected ({type(error).__name__})."
    # A heading without a body becomes the text.
    sections = [(heading, text) if text.strip() else ("", heading) for heading, text in sections]
    sections = [
        (heading, text.replace("\xa0", " ").replace("\0", "").strip())
        for heading, text in sections
        if text.strip()
    ]
    if sum(len(text) for _, text in sections) > MAX_CHARS:
        return f"It has more than {MAX_CHARS:,} characters. Split it."
    return sections or "It contains no text. A scan needs OCR first."


if __name__ == "__main__":
    os.nice(19)
    resource.setrlimit(resource.RLIMIT_AS, (MAX_MEMORY_BYTES, MAX_MEMORY_BYTES))
    output = json.dumps(parse_document(Path(sys.argv[1])), ensure_ascii=False)
    sys.stdout.buffer.write(output.encode(errors="replace"))
