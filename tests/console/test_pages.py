"""The console's pages, in Chromium."""

import json
import re
from datetime import datetime, timedelta

import pytest
from playwright.sync_api import expect

from gateway.fleet.updates import release
from tests.console.console_client import (
    PASSWORD,
    PHONE_VIEWPORT,
    click_button,
    navigate_to,
    open_page,
    request_gate_approval,
    run_voice_turn,
    submit_dialog,
)
from tests.support import esphome_simulator, xiaozhi_simulator
from tests.support.daemon_process import DeviceCredentials, get_free_port, wait_until
from tests.support.fake_servers import make_tool_call
from tests.support.pairing_client import PairingClient

pytestmark = pytest.mark.system


def find_device(owner, name):
    return next((item for item in owner.call_operation("list_devices") if item["name"] == name), None)


def test_invited_phone_runs_turns_without_owner_access(page, browser, console):
    console.call_operation("add_person", name="Petra")
    navigate_to(page, console, "devices/add")
    submit_dialog(page, "Invite a phone", "Invite", {"Name": "Petra’s phone", "Whose": "Petra"})
    expect(page.get_by_role("img", name="QR code")).to_be_visible()
    link = page.locator("dialog code").inner_text().replace(console.hub.url, console.origin)

    phone = open_page(browser, viewport=PHONE_VIEWPORT)
    phone.goto(link)
    click_button(phone, "Join")
    expect(phone.get_by_text("This browser is “Petra’s phone”")).to_be_visible()
    assert len(run_voice_turn(phone, use_keyboard=False)) > 24_000
    expect(phone.locator(".bubble.user")).to_contain_text(re.compile("what time is it", re.IGNORECASE))
    assert console.call_operation("list_turns")[0]["person"] == "Petra"

    phone.get_by_label("Type instead").fill("Set a timer for one second")
    phone.keyboard.press("Enter")
    click_button(phone, "Got it")
    assert (
        phone.evaluate("fetch('operations/list_devices', {method: 'POST', body: '{}'}).then(r => r.status)")
        == 401
    )
    assert phone.evaluate("document.cookie") == ""

    console.call_operation("revoke_device", name="Petra’s phone")
    expect(phone.get_by_label("Password")).to_be_visible()
    phone.goto(link)
    click_button(phone, "Join")
    expect(phone.get_by_text("This link has been used")).to_be_visible()
    assert not phone.errors
    phone.context.close()


def test_native_and_xiaozhi_devices_pair_by_code(page, console):
    navigate_to(page, console, "devices/add")
    click_button(page, "Start pairing")
    expect(page.get_by_text("Pairing is open")).to_be_visible()
    client = PairingClient(console.hub)
    code = client.request_code(name="<b>pendant</b>")
    expect(page.get_by_text("<b>pendant</b>")).to_be_visible()
    assert code not in page.content()
    fields = {"The code that it gives": code, "Name": "Pendant", "Room": "Hall"}
    submit_dialog(page, "Enter its code", "Add", fields)
    expect(page.get_by_text("Now confirm on the device")).to_be_visible()
    click_button(page, "Done")
    grant = client.post("poll", ticket=client.ticket)
    assert "It's" in console.hub.get_reply(
        DeviceCredentials(grant["id"], grant["token"], ""), "What time is it?"
    )
    assert find_device(console, "Pendant")["room"] == "Hall"

    expect(page.get_by_text("Now start pairing on the device")).to_be_visible()
    xiaozhi_device = xiaozhi_simulator.XiaozhiOtaClient(
        re.search(r"http://\S+/ota/", page.locator("main").inner_text())[0]
    )
    code = xiaozhi_device.check_in()["activation"]["code"]
    submit_dialog(page, "Enter its code", "Add", {"The code that it gives": code, "Name": "Gadget"})
    assert xiaozhi_device.poll_activation() == 200 and xiaozhi_device.check_in()["websocket"]["token"]
    click_button(page, "Done")
    click_button(page, "Stop pairing")
    click_button(page, "Invite instead")
    page.get_by_label("Name").fill("Invited")
    click_button(page, "Add")
    page.wait_for_function("() => document.querySelector('img.qr')?.naturalWidth > 0")
    console.call_operation("close_pairing")


def test_esphome_and_wyoming_devices_are_enrolled_and_revoked(page, console):
    navigate_to(page, console, "devices/add")
    with esphome_simulator.EsphomeSimulator() as voice:
        fields = {"Its address or name": voice.host, "Port": str(voice.port), "Its encryption key": voice.key}
        submit_dialog(page, "Give its address", "Add", fields | {"Name": "Voice PE"})
        click_button(page, "Done")
        fields = {"Home Assistant’s address": "127.0.0.1", "Port on the hub": str(port := get_free_port())}
        submit_dialog(page, "Allow it", "Add", fields)
        expect(
            page.get_by_text(f"Wyoming Protocol integration with host 127.0.0.1 and port {port}")
        ).to_be_visible()
        click_button(page, "Done")
        navigate_to(page, console, "devices/all")
        expect(page.locator(".row", has_text="Voice PE")).to_contain_text("Connected")
        for name in ("Voice PE", "Home Assistant"):
            submit_dialog(page, f"Revoke: {name}", "Revoke", {})
        wait_until(lambda: not voice.subscriber)
    assert console.call_operation("list_wyoming_hosts") == []


def test_firmware_is_uploaded_rolled_out_and_halted(page, console):
    key = release.generate_key()
    file = {
        "name": "2.0.release",
        "buffer": bytes(release.Release.from_image("image", "box", 2, "2.0", b"x").with_signature(key)),
    }
    navigate_to(page, console, "devices/firmware")
    submit_dialog(
        page,
        "Trust a key",
        "Upload",
        {"The public key": {"name": "k.pub", "buffer": release.serialize_public_key(key.public_key())}},
    )
    submit_dialog(page, "Upload a release", "Upload", {"The release file": file})
    submit_dialog(page, "Roll out: 2.0", "Roll out", {})
    click_button(page, "Halt: box")
    expect(page.locator(".badge", has_text="Halted")).to_be_visible()
    assert [item["state"] for item in console.call_operation("get_firmware_status")["rollouts"]] == ["halted"]


def test_call_runs_only_after_it_is_revealed_and_approved(page, console, fake_cloud):
    tool_directory = console.hub.data_directory / "tools"
    navigate_to(page, console, "approvals")
    request_gate_approval(console.hub, fake_cloud, console.add_device("porch"), "the burglar")
    expect(page.locator(".definitions")).to_contain_text("the burglar")
    click_button(page, "Deny: gate")
    expect(page.get_by_text("Nothing is waiting")).to_be_visible()

    request_gate_approval(console.hub, fake_cloud, console.add_device("watch", "Agnes"), "the plumber")
    expect(page.get_by_text("Agnes’s words are hidden")).to_be_visible()
    assert "plumber" not in page.content()
    submit_dialog(page, "Show it to decide", "Show", {"Your password": PASSWORD})
    expect(page.locator(".definitions")).to_contain_text("the plumber")
    assert not (tool_directory / "the plumber").exists()
    click_button(page, "Approve: gate")
    expect(page.get_by_text("Nothing is waiting")).to_be_visible()
    assert (tool_directory / "the plumber").exists() and not (tool_directory / "the burglar").exists()


def test_memory_is_searched_edited_quarantined_and_deleted(page, console):
    def search_memory():
        return [
            item["text"]
            for item in console.hub.run_json("memory", "search", "where is the spare key")["matches"]
        ]

    console.hub.get_reply(console.add_device("hall"), "Remember that the spare key is under the red pot")
    console.call_operation("add_note", text="The boiler was serviced in March")
    navigate_to(page, console, "memory/all")
    page.get_by_label("Search").fill("where is the spare key?")
    expect(page.get_by_text("The boiler")).to_have_count(0)
    new_text = "the spare key is under the blue pot"
    submit_dialog(page, "Edit: the spare key is under the red pot", "Save", {"Text": new_text})
    click_button(page, f"Quarantine: {new_text}")
    navigate_to(page, console, "memory/quarantine")
    expect(page.get_by_text(new_text)).to_be_visible()
    assert search_memory() == []
    click_button(page, f"Restore: {new_text}")
    expect(page.get_by_text(new_text)).to_have_count(0)
    assert search_memory()[0] == new_text

    navigate_to(page, console, "memory/all")
    submit_dialog(page, f"Forget: {new_text}", "Forget", {})
    expect(page.get_by_text(new_text)).to_have_count(0)
    expect(page.get_by_text("The boiler")).to_be_visible()
    assert "spare key" not in str(
        [console.call_operation("browse_memories"), console.call_operation("list_turns")]
    )


def test_records_can_be_edited_and_removed(page, console):
    console.add_device("old name", "Bea")
    console.call_operation("add_contact", name="Zed", email="zed@example.org")
    console.call_operation(
        "add_reminder", text="water the fern", at=(datetime.now() + timedelta(2)).isoformat()
    )
    for path, open_label, submit_label, fields in (
        ("people/household", "Edit: Bea", "Save", {"Name": "Beatrix", "Role": "Guest"}),
        (
            "devices/all",
            "Edit: old name",
            "Save",
            {"Name": "new name", "Whose": "The household", "Room": "Loft"},
        ),
        ("everyday/reminders", "Remove: water the fern", "Remove", {}),
    ):
        navigate_to(page, console, path)
        submit_dialog(page, open_label, submit_label, fields)
    assert [find_device(console, "new name")[key] for key in ("person", "room")] == [None, "Loft"]
    assert ("Beatrix", "guest") in [
        (item["name"], item["role"]) for item in console.call_operation("list_people")
    ]
    assert "fern" not in str(console.call_operation("list_reminders"))

    navigate_to(page, console, "everyday/lists")
    page.get_by_label("Add to shopping, Household").fill("oat milk")
    page.keyboard.press("Enter")
    expect(page.get_by_text("oat milk")).to_be_visible()
    expect(page.get_by_label("Add to shopping, Household")).to_be_focused()
    assert "oat milk" in console.hub.get_reply(console.add_device("fridge"), "What is on the shopping list?")
    click_button(page, "Tick off: oat milk")
    expect(page.get_by_text("oat milk")).to_have_count(0)
    navigate_to(page, console, "people/contacts")
    click_button(page, "Remove: Zed")
    expect(page.get_by_text("zed@example.org")).to_have_count(0)
    navigate_to(page, console, "everyday/pictures")
    submit_dialog(page, "Delete: <b>a boat</b>", "Delete", {})
    expect(page.get_by_text("No pictures yet")).to_be_visible()


def test_door_pin_is_set_and_removed(page, console):
    navigate_to(page, console, "people/doors")
    submit_dialog(page, "Set a PIN", "Save", {"PIN": "482913", "The PIN again": "482913"})
    assert console.call_operation("get_door_pin_status") == {"pin_set": True}
    submit_dialog(page, "Remove the PIN", "Remove", {})
    expect(page.get_by_text("Not set")).to_be_visible()


def test_provider_preset_fills_url_and_model(page, console):
    groups = console.call_operation("get_settings_form")["groups"]
    preset = next(group["presets"] for group in groups if "presets" in group)[-1]
    navigate_to(page, console, "settings")
    page.get_by_label("Provider", exact=True).select_option(preset["name"])
    for key in ("url", "model"):
        expect(page.locator(f'[name="cloud.{key}"]')).to_have_value(preset[key])


def test_shorter_retention_previews_deletions_and_asks_for_confirmation(page, console, tmp_path):
    memory = {"id": "gutter", "text": "The gutter was cleared", "when": "2020-05-01T12:00:00+00:00"}
    (file := tmp_path / "old.jsonl").write_text(json.dumps(memory))
    console.hub.run("memory", "import", file)
    settings = (console.hub.data_directory / "hearth.toml").read_text()
    navigate_to(page, console, "settings")
    page.get_by_label("Days to remember").fill("30")
    click_button(page, "Save and restart")
    expect(page.locator("dialog")).to_contain_text("1 memory and 0 turns are older than 30 days")
    click_button(page, "Cancel")
    assert (console.hub.data_directory / "hearth.toml").read_text() == settings
    assert "gutter" in str(console.call_operation("browse_memories"))


def test_turn_details_show_stages_tool_call_and_egress(page, console, fake_cloud):
    console.call_operation("add_contact", name="Ingrid Larsen")
    fake_cloud.script += [[make_tool_call("save_note", {"text": "ring <PERSON_1>"})], ["Saved."]]
    console.hub.get_reply(console.add_device("study"), "Ask the cloud to note a call to Ingrid Larsen")
    navigate_to(page, console, "activity")
    expect(turn := page.locator("summary").first).to_contain_text("ToolsLeft the house")
    turn.press("Enter")
    expect(page.locator(".waterfall")).to_contain_text(re.compile("Routing.*Save note"))
    expect(page.locator(".inset")).to_contain_text("ring Ingrid Larsen")
    navigate_to(page, console, "ledger")
    user_text, redacted_text = page.locator(".comparison").first.locator("p").all_inner_texts()
    assert "Ingrid Larsen" in user_text and "<PERSON_1>" in redacted_text and "Ingrid" not in redacted_text
    page.locator("summary").first.click()
    expect(page.locator("pre")).to_have_text(fake_cloud.raw_bodies[-1].decode())
    today = console.call_operation("summarize_turns")[-1]
    assert today["at_home"] < today["turns"] == sum(today["routes"].values()) and today["median_ms"] > 0


def test_maintenance_page_runs_backup_metrics_and_diagnostics(page, console):
    navigate_to(page, console, "upkeep/backups")
    fields = dict.fromkeys(("Passphrase", "The passphrase again"), "four unrelated plain words")
    submit_dialog(page, "Set a passphrase", "Save", fields)
    click_button(page, "Back up now")
    expect(page.get_by_text("Backed up.")).to_be_visible()
    expect(page.locator(".row").first).to_contain_text(
        max((console.hub.data_directory / "backups").glob("hearth*")).name
    )
    navigate_to(page, console, "upkeep/metrics")
    click_button(page, "Switch on")
    token = page.locator("dialog code").inner_text()
    assert console.hub.http.get("/metrics", headers={"Authorization": f"Bearer {token}"}).status_code == 200
    click_button(page, "Done")
    navigate_to(page, console, "upkeep/health")
    click_button(page, "Check now")
    expect(page.locator(".row", has_text="Ollama").first).to_be_visible()


def test_sign_in_and_navigation_work_with_keyboard_only(browser, console):
    page = open_page(browser, viewport=PHONE_VIEWPORT, color_scheme="dark")
    page.goto(f"{console.origin}/console/")
    expect(page.get_by_label("Password")).to_be_focused()
    page.keyboard.type(PASSWORD + "\n")
    expect(page.get_by_role("heading", name="Olivia")).to_be_focused()
    page.keyboard.press("Shift+Tab")
    page.keyboard.press("Enter")
    for _ in range(9):
        page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", name="Account")).to_be_focused()
    page.get_by_role("button", name="Sign out").press("Enter")
    expect(page.get_by_label("Password")).to_be_focused()
    assert not page.context.cookies() and not page.errors
    page.context.close()
