"""File imports through the CLI and a running daemon."""

import json
from datetime import UTC, datetime, timedelta

import docx
import pytest

from tests.support.daemon_process import wait_until
from tests.support.fake_services import build_icalendar
from tests.support.in_process_hub import InProcessHub

pytestmark = pytest.mark.integration


@pytest.fixture(scope="module")
def hub(tmp_path_factory, _fake_servers):
    directory = tmp_path_factory.mktemp("files")
    hub = InProcessHub(
        directory, local={"url": _fake_servers[0].url}, memory={"folders": [str(directory / "docs")]}
    )
    (directory / "docs").mkdir()
    yield hub.start()
    hub.stop()
    assert "Traceback" not in hub.log, hub.log


def test_duplicate_contacts_are_merged_and_reported(hub, tmp_path):
    csv_path, vcard_path = tmp_path / "excel.csv", tmp_path / "phone.vcf"
    csv_path.write_text("Name;Vorname;Handy;Hobby\nWeiß;Günther;0151 5550123;Rudern\na;b;c;d;e\n", "cp1252")
    vcard_path.write_text("BEGIN:VCARD\nFN:Günther Weiß\nTEL:+491515550123\nEMAIL:g@example.org\nEND:VCARD\n")
    output = " ".join(hub.run("contacts", "import", csv_path).stdout.split())
    assert "added 1 merged 0 ignored Hobby skipped 1" in output and "line 3: skipped a row" in output
    report = hub.run_json("contacts", "import", vcard_path)
    assert [report[key] for key in ("read", "known", "added", "merged")] == [1, 1, 0, 1]
    (contact,) = hub.run_json("contacts", "list")
    assert (contact["phones"], contact["emails"]) == (["0151 5550123"], ["g@example.org"])


def test_imported_alarm_is_delivered_only_to_its_owner(hub, tmp_path):
    owner, other = hub.add_device("--person", "Tove"), hub.add_device("--person", "Nils", name="other")
    start, path = datetime.now(UTC) + timedelta(minutes=15), tmp_path / "phone.ics"
    alarm = "BEGIN:VALARM\nACTION:DISPLAY\nTRIGGER:-PT15M\nEND:VALARM"
    path.write_text(
        build_icalendar(f"SUMMARY:Farrier\nDTSTART:{start:%Y%m%dT%H%M%SZ}\n{alarm}", "SUMMARY:No start")
    )
    report = hub.run_json("calendar", "import", path, "--person", "Tove")
    assert [report[key] for key in ("events", "added", "alarms", "skipped")] == [1, 1, 1, 1]
    assert "'No start'" in report["warnings"][0]
    assert "Farrier" not in hub.get_reply(other, "what time is it")
    wait_until(lambda: "Reminder: Farrier" in hub.get_reply(owner, "what time is it"))
    assert "Farrier" not in hub.get_reply(other, "what time is it")


def test_documents_are_indexed_or_listed_with_their_error(hub):
    directory, document = hub.data_directory.parent / "docs", docx.Document()
    document.add_paragraph("The stopcock is behind the washing machine.")
    document.save(directory / "house.docx")
    (directory / "heading.md").write_text("# 备用钥匙在门口的花盆下面", "gbk")
    (directory / "old.doc").write_bytes(b"\xd0\xcf\x11\xe0")
    files = {entry["path"].rpartition("/")[2]: entry for entry in hub.run_json("memory", "documents")}
    assert [files[name]["passages"] for name in ("house.docx", "heading.md", "old.doc")] == [1, 1, 0]
    assert "not supported" in files["old.doc"]["problem"]


def test_import_preserves_local_only_and_skips_unknown_keys(hub, tmp_path):
    lines = [
        {"id": "a", "text": "I owe Nils 50", "local-only": True},
        {"id": "b", "text": "x", "hidden": True},
    ]
    (path := tmp_path / "lines.jsonl").write_text("\n".join(map(json.dumps, lines)))
    report = hub.run_json("memory", "import", path)
    assert (report["added"], report["skipped"]) == (1, 1) and "'hidden'" in report["warnings"][0]
    exported = [json.loads(line) for line in hub.run("memory", "export").stdout.splitlines()]
    assert [(entry["id"], entry["local_only"]) for entry in exported if entry["id"] in "ab"] == [("a", True)]
