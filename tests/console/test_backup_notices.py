"""The dashboard's warnings about a missing backup passphrase or second disk."""

import pytest
from playwright.sync_api import expect

from tests.console.console_client import navigate_to

pytestmark = pytest.mark.system


@pytest.mark.parametrize(("has_passphrase", "has_second_disk"), [(False, False), (True, False), (True, True)])
def test_dashboard_warns_of_incomplete_backup_setup(page, console, has_passphrase, has_second_disk):
    # The response is mocked, since the daemon is shared and the host may have only one disk.
    status = console.call_operation("get_backup_status") | {
        "passphrase_set": has_passphrase,
        "second_disk": has_second_disk,
    }
    page.route("**/get_backup_status", lambda route: route.fulfill(json=status))
    navigate_to(page, console, "home")
    expect(page.get_by_text("answered at home").first).to_be_visible()
    expect(page.get_by_text("Set a passphrase for your backups")).to_have_count(int(not has_passphrase))
    expect(page.get_by_text("on a second disk")).to_have_count(int(not has_second_disk))
