"""XSS and CSRF protection, in Chromium."""

import threading
from datetime import datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from playwright.sync_api import expect

from tests.console.console_client import (
    build_calendar,
    click_button,
    navigate_to,
    request_gate_approval,
    submit_dialog,
)

pytestmark = pytest.mark.system

MARKUP = "<img src=x onerror=alert(1)><b>\"'&amp;"
PAGES = [
    "home", "talk", "everyday/reminders", "everyday/lists", "everyday/notes", "everyday/pictures",
    "everyday/calendar", "activity", "approvals", "ledger", "memory/all", "memory/quarantine",
    "memory/documents", "devices/all", "devices/add", "devices/firmware", "people/household",
    "people/contacts", "people/doors", "skills/skills", "skills/servers", "skills/tools", "settings",
    "upkeep/health", "upkeep/backups", "upkeep/metrics", "account",
]  # fmt: skip


def test_markup_is_rendered_as_text_and_pages_fit_phone_viewport(page, console, fake_cloud, fake_ollama):
    def add_markup(label):
        return f"{label}{MARKUP}"

    tomorrow = datetime.now() + timedelta(1)
    calendar = {"name": "a.ics", "buffer": build_calendar(add_markup("event"))}
    vcard = {"name": "a.vcf", "buffer": b"BEGIN:VCARD\nVERSION:3.0\nFN:card<b>bold</b>\nEND:VCARD\n"}
    for path, open_label, submit, fields in (
        ("people/household", "Add a person", "Add", {"Name": add_markup("person"), "Role": "Child"}),
        ("people/contacts", "Add", "Add", {"Name": add_markup("contact"), "Phone": add_markup("phone")}),
        ("people/contacts", "Import", "Import", {"A vCard or CSV file": vcard}),
        (
            "everyday/reminders",
            "Add",
            "Set it",
            {"Remind of": add_markup("due"), "When": f"{tomorrow:%Y-%m-%dT%H:%M}"},
        ),
        (
            "everyday/lists",
            "New list",
            "Start it",
            {"Name": add_markup("List"), "First item": add_markup("item")},
        ),
        (
            "everyday/notes",
            "Write a note",
            "Save",
            {"Text": add_markup("note") * 20, "Whose": add_markup("person")},
        ),
        ("everyday/calendar", "Import", "Import", {"An iCalendar (.ics) file": calendar}),
        ("devices/add", "Add a gadget", "Add", {"Name": add_markup("device"), "Room": add_markup("room")}),
    ):
        navigate_to(page, console, path)
        submit_dialog(page, open_label, submit, fields)
    click_button(page, "Done")
    request_gate_approval(console.hub, fake_cloud, console.add_device("marked"), add_markup("visitor"))
    navigate_to(page, console, "talk")
    page.get_by_label("Type instead").fill(add_markup("Tell me a joke about "))
    page.keyboard.press("Enter")
    expect(page.locator(".bubble.user")).to_have_text(add_markup("Tell me a joke about "))
    expect(page.locator(".bubble.reply")).to_be_visible()

    page.set_viewport_size({"width": 340, "height": 700})
    page_text, external_urls = "", []
    page.on(
        "request",
        lambda request: (
            request.url.removeprefix("blob:").startswith(console.origin) or external_urls.append(request.url)
        ),
    )
    for path in PAGES:
        navigate_to(page, console, path)
        page_text += page.locator("main").inner_text()
        assert not page.locator("b, img[src=x], .notice.bad").count(), path
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth"), path
        controls = page.locator("input, select, textarea")
        assert controls.evaluate_all("all => all.every(node => node.labels.length || node.ariaLabel)"), path
    for label in "person contact phone due List item note event device room visitor".split():  # noqa: SIM905
        assert add_markup(label) in page_text, label
    assert "card<b>bold</b>" in page_text and not external_urls
    assert (
        page.evaluate("() => { try { document.body.innerHTML = '<b>' } catch (error) { return error.name } }")
        == "TypeError"
    )


def test_cross_origin_page_cannot_call_operations_or_open_socket(page, console):
    """The page has the hub's host and another port, so it is same-site and the browser sends the cookies."""

    class BlankPageHandler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header("Content-Type", "text/html")
            self.end_headers()

        def log_message(self, *_):
            pass

    page.goto(f"{console.hub.url}/")
    expect(page.get_by_role("heading", name="Olivia")).to_be_visible()
    site, other_page = ThreadingHTTPServer(("127.0.0.1", 0), BlankPageHandler), page.context.new_page()
    threading.Thread(target=site.serve_forever, args=[0.02], daemon=True).start()
    try:
        other_page.goto(f"http://127.0.0.1:{site.server_port}/")
        for base in (console.hub.url, console.origin):
            target = f"{base}/console/operations/add_person"
            post_script = """url => fetch(url, {method: 'POST', mode: 'no-cors', credentials: 'include',
                                         body: '{"name": "Mallory"}'}).catch(() => {})"""
            with other_page.expect_request(target):
                other_page.evaluate(post_script, target)
            socket_script = """url => new Promise(done => Object.assign(new WebSocket(url),
                                    {onopen: () => done('open'), onerror: () => done('refused')}))"""
            assert (
                other_page.evaluate(socket_script, f"{base.replace('http', 'ws')}/console/voice") == "refused"
            )
        submit = """url => { const form = document.createElement('form'); form.action = url;
                             form.method = 'POST'; document.body.append(form); form.submit(); }"""
        with other_page.expect_response(
            target := f"{console.hub.url}/console/operations/open_pairing"
        ) as response:
            other_page.evaluate(submit, target)
        assert (
            response.value.status == 403 and "hearth-owner" in response.value.request.all_headers()["cookie"]
        )
    finally:
        site.shutdown()
        site.server_close()
    assert (
        "Mallory" not in str(console.call_operation("list_people"))
        and not console.call_operation("get_pairing_status")["open"]
    )
