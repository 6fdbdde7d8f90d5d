"""A double tap acts once, on the tapped row, at any response latency."""

import pytest
from playwright.sync_api import expect

from tests.console.console_client import PHONE_VIEWPORT, navigate_to, open_page, request_gate_approval

pytestmark = pytest.mark.system

# Records each mutating operation, and can delay its request.
FETCH_SPY_SCRIPT = r"""
window.operations = [];
window.heldRequests = null;
const realFetch = fetch;
window.fetch = async (path, options) => {
  if (!/\/(get|list)_|^trust/.test(path)) {
    operations.push(path);
    if (heldRequests) await new Promise((release) => heldRequests.push(release));
  }
  return realFetch(path, options);
};
"""


@pytest.fixture
def phone(browser, console):
    page = open_page(browser, console, viewport=PHONE_VIEWPORT, has_touch=True)
    page.add_init_script(FETCH_SPY_SCRIPT)
    page.clock.install(time=0)  # a fake clock makes the test independent of the host's speed
    page.clock.pause_at(3600)
    yield page
    page.context.close()
    assert not page.errors


def get_center(locator):
    box = locator.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def tap_repeatedly(page, buttons, latency_ms):
    """Tap the first button, again while its request is pending, and again 300 ms after the rows shift."""
    expect(buttons).to_have_count(3)
    page.clock.run_for(1000)
    point = get_center(buttons.first)
    page.evaluate("heldRequests = []")
    page.touchscreen.tap(*point)
    page.wait_for_function("() => heldRequests.length > 0")
    page.clock.run_for(latency_ms)
    page.touchscreen.tap(*point)
    page.evaluate("heldRequests.forEach((release) => release()); heldRequests = null")
    expect(buttons).to_have_count(2)
    assert get_center(buttons.first) == pytest.approx(point, abs=8)  # the next row took its position
    page.clock.run_for(300)
    page.touchscreen.tap(*point)
    page.mouse.dblclick(*point)
    page.keyboard.press("Enter")
    assert len(page.evaluate("operations")) == 1
    page.clock.run_for(1000)
    page.touchscreen.tap(*point)  # a later tap is accepted
    expect(buttons).to_have_count(1)


def test_double_tap_approves_one_call(phone, console, fake_cloud):
    device, visitors = console.add_device("gatepost"), ["guest one", "guest two", "guest three"]
    for visitor in visitors:
        request_gate_approval(console.hub, fake_cloud, device, visitor)
    navigate_to(phone, console, "approvals")
    tap_repeatedly(phone, phone.get_by_role("button", name="Approve: gate"), latency_ms=1500)
    assert [(console.hub.data_directory / "tools" / visitor).exists() for visitor in visitors] == [
        True,
        True,
        False,
    ]


def test_double_tap_removes_one_list_item(phone, console):
    for text in ("nails", "screws", "washers"):
        console.call_operation("add_list_item", name="hardware", text=f"box of {text}")
    navigate_to(phone, console, "everyday/lists")
    tap_repeatedly(phone, phone.get_by_role("button", name="Tick off: box of"), latency_ms=100)
    [item] = [row for row in console.call_operation("get_list_items") if row["list"] == "hardware"]
    assert item["text"] == "box of washers"

    # A stale page cannot remove a newer item, since no id is reused.
    console.call_operation("remove_list_item", id=item["id"])
    console.call_operation("add_list_item", name="hardware", text="hinges")
    console.call_operation("remove_list_item", id=item["id"])
    [item] = [row for row in console.call_operation("get_list_items") if row["list"] == "hardware"]
    console.call_operation("remove_list_item", id=item["id"])


def test_double_tap_removes_one_contact(phone, console):
    for name in ("Aaa Ames", "Aaa Bell", "Aaa Cole"):
        console.call_operation("add_contact", name=name)
    navigate_to(phone, console, "people/contacts")
    tap_repeatedly(phone, phone.get_by_role("button", name="Remove: Aaa"), latency_ms=800)
    [contact] = [row for row in console.call_operation("list_contacts") if row["name"].startswith("Aaa")]
    assert contact["name"] == "Aaa Cole"
    console.call_operation("remove_contact", contact=contact)


def test_double_tap_does_not_confirm_dialog_that_it_opens(phone, console):
    console.call_operation("add_person", name="Dora")
    navigate_to(phone, console, "people/household")
    open_button, confirm_button = (
        phone.get_by_role("button", name="Remove: Dora"),
        phone.locator("dialog .danger"),
    )
    phone.clock.run_for(1000)
    open_button.click()
    point = get_center(confirm_button)
    phone.keyboard.press("Escape")
    expect(confirm_button).to_have_count(0)
    # The row under the dialog's button depends on the viewport, so move this one there.
    open_button.evaluate(
        "(button, [x, y]) => Object.assign(button.style, {position: 'fixed', left: `${x - 20}px`,"
        " top: `${y - 15}px`, zIndex: 99})",
        point,
    )
    phone.clock.run_for(1000)
    phone.mouse.dblclick(*point)
    expect(confirm_button).to_be_visible()
    assert phone.evaluate("operations") == []
    phone.clock.run_for(1000)
    phone.mouse.click(*point)
    expect(open_button).to_have_count(0)
