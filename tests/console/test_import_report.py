"""The import report, in Chromium."""

import pytest
from playwright.sync_api import expect

from tests.console.console_client import navigate_to, submit_dialog

pytestmark = pytest.mark.system


def test_import_report_lists_skipped_rows_and_fields(page, console):
    csv_file = {"name": "a.csv", "buffer": b"Name,<i>Hobby</i>\nTove,chess\na,b,c\n"}
    navigate_to(page, console, "people/contacts")
    submit_dialog(page, "Import", "Import", {"A vCard or CSV file": csv_file})
    dialog = page.locator("dialog[open]")
    for text in ("1 added, 0 merged, 1 skipped", "fields: <i>Hobby</i>", "line 3: skipped a row"):
        expect(dialog).to_contain_text(text)
