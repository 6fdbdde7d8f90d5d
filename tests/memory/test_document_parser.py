"""Parsing of documents and memory imports as other programs write them."""

import json

import docx
import pytest

from gateway.core.text_files.line_input import read_json_lines
from gateway.memory.document_parser import parse_document
from gateway.memory.import_format import ImportRecord

pytestmark = pytest.mark.unit

GERMAN, CHINESE = "Der Schlüssel für die Tür liegt im Café – danke.", "备用钥匙在门口的花盆下面。"


@pytest.mark.parametrize("suffix", [".txt", ".md"])
@pytest.mark.parametrize(
    ("text", "encoding"), [(GERMAN, "cp1252"), (GERMAN, "utf-16-le"), (CHINESE, "gbk"), (CHINESE, "utf-16")]
)
def test_text_is_decoded_from_any_supported_encoding(tmp_path, suffix, text, encoding):
    (path := tmp_path / f"note{suffix}").write_bytes(text.encode(encoding))
    assert parse_document(path) == [("", text)]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("# Stopcock is under the sink", [("", "Stopcock is under the sink")]),
        (
            "# Loft\n<details><summary>Ladder</summary>\nBehind the <b>door</b>.<!-- draft --></details>",
            [("Loft", "Ladder\nBehind the door.")],
        ),
        (
            "<table><tr><td>Glass</td><td>Friday</td></tr></table><script>x()</script>",
            [("", "Glass, Friday;")],
        ),
        ("Gate\xa0code", [("", "Gate code")]),
        ("Gate<br>code", [("", "Gate code")]),
    ],
)
def test_markdown_keeps_all_visible_text(tmp_path, text, expected):
    (path := tmp_path / "note.md").write_text(text)
    assert parse_document(path) == expected


def test_docx_keeps_headings_tables_and_footers(tmp_path):
    document = docx.Document()
    document.add_heading("Boiler")
    document.add_paragraph("Reset it ").add_run("twice.").bold = True
    cells = document.add_table(1, 2).rows[0].cells
    cells[0].text, cells[1].text = "Pressure", "1.5 bar"
    document.sections[0].footer.paragraphs[0].text = "Serviced in May"
    document.save(path := tmp_path / "manual.docx")
    assert parse_document(path) == [
        ("Boiler", "Reset it twice.\nPressure, 1.5 bar;"),
        ("", "Serviced in May"),
    ]
    path.write_text("not a document")
    assert "damaged" in parse_document(path)


def test_import_key_aliases_are_accepted_and_unknown_keys_reported(tmp_path):
    extras = [
        {"Local-Only": True, "created_at": "2020-05-06"},
        {"localOnly": True, "date": "2020-05-06", "state": "active"},
        {"secret": True},
        {"private": True, "local_only": False},
    ]
    path = tmp_path / "lines.jsonl"
    path.write_text("\n".join(json.dumps({"id": 1, "text": "x"} | extra) for extra in extras), "utf-16")
    rows, report = read_json_lines(path, ImportRecord)
    assert [(number, line.local_only, line.when.year) for number, line in rows] == [
        (1, True, 2020),
        (2, True, 2020),
    ]
    assert report.warnings[0].startswith("line 3: skipped a row: unknown key 'secret'")
    assert report.warnings[1].startswith("line 4: skipped a row: 'local_only' contradicts")
