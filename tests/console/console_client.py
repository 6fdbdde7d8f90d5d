"""Console test clients: one for the HTTP API, and Chromium with certificate verification enabled."""

import os
import shlex
import shutil
import ssl
import subprocess
from contextlib import contextmanager
from datetime import datetime, timedelta

import httpx
from playwright.sync_api import expect, sync_playwright

from tests.support import audio_samples, external_processes
from tests.support.daemon_process import DeviceCredentials
from tests.support.fake_servers import make_tool_call

PASSWORD = "correct horse battery"
PHONE_VIEWPORT, DESKTOP_VIEWPORT = {"width": 390, "height": 844}, {"width": 1280, "height": 860}
GATE_TOOL_TOML = """
description = "Open the garden gate for a visitor."
command = ["touch", "{visitor}"]
risk = "high"
local = true
trusted = true
examples = ["open the garden gate", "open the garden gate for the plumber"]
[parameters]
required = ["visitor"]
properties.visitor = { type = "string" }
"""

expect.set_options(timeout=60_000)


class ConsoleApiClient:
    """Sends the same requests as the console's JavaScript."""

    def __init__(self, hub, source_address="127.0.0.1"):
        self.hub, self.origin = hub, f"https://127.0.0.1:{hub.tls_port}"
        tls_context = ssl.create_default_context(cafile=hub.data_directory / "ca.pem")
        self.http = httpx.Client(
            base_url=f"{self.origin}/console/",
            headers={"Origin": self.origin},
            transport=httpx.HTTPTransport(verify=tls_context, local_address=source_address),
            timeout=120,
            trust_env=False,
        )

    def post(self, path, /, **values):
        return self.http.post(path, json=values)

    def call_auth(self, action, /, **values):
        return _parse_response(self.post(f"auth/{action}", **values))

    def call_operation(self, operation, /, **values):
        return _parse_response(self.post(f"operations/{operation}", **values))

    def get_error_message(self, path, /, **values):
        response = self.post(path, **values)
        assert 400 <= response.status_code < 600, response.text
        return response.json()["error"]["message"]

    def set_up(self, name="Olivia", password=PASSWORD):
        code = self.hub.run_json("console")["link"].partition("#setup=")[2]
        self.call_auth("complete_setup", code=code, name=name, password=password)
        return self

    def add_device(self, name, person=None):
        return DeviceCredentials(**self.call_operation("add_device", name=name, person=person))


def _parse_response(response):
    assert response.status_code == 200, response.text
    return response.json()


def request_gate_approval(hub, cloud, device, visitor):
    cloud.script[:] = [[make_tool_call("gate", {"visitor": visitor})]]
    hub.get_reply(device, f"Open the garden gate for {visitor}")


def build_calendar(title):
    event = f"UID:1\nDTSTART:{datetime.now() + timedelta(1):%Y%m%d}T120000\nSUMMARY:{title}"
    return f"BEGIN:VCALENDAR\nBEGIN:VEVENT\n{event}\nEND:VEVENT\nEND:VCALENDAR\n".encode()


def trust_certificate(directory, certificate):
    """Add `certificate` to the NSS database of the home directory `directory`."""
    certutil = external_processes.require_or_skip(shutil.which("certutil"), "certutil, from libnss3-tools")
    (store := directory / ".pki" / "nssdb").mkdir(parents=True, exist_ok=True)
    subprocess.run(
        [certutil, "-d", f"sql:{store}", "-A", "-t", "C,,", "-n", "hub", "-i", certificate], check=True
    )


@contextmanager
def launch_chromium(directory, spoken_text="What time is it?", wrapper=()):
    """Launch with `directory` as HOME. The fake microphone plays `spoken_text` each time it is opened."""
    program = external_processes.require_or_skip(
        shutil.which("chromium") or shutil.which("chromium-browser"), "Chromium"
    )
    (directory / "microphone.wav").write_bytes(
        audio_samples.encode_file(audio_samples.make_utterance(0.7, spoken_text, 0.3), rate=48_000)
    )
    (launcher := directory / "launch").write_text(f'#!/bin/sh\nexec {shlex.join([*wrapper, program])} "$@"\n')
    launcher.chmod(0o700)
    flags = [
        "--use-fake-device-for-media-stream",
        "--use-fake-ui-for-media-stream",
        f"--use-file-for-fake-audio-capture={directory / 'microphone.wav'}%noloop",
        "--no-proxy-server",
        "--disable-gpu",
    ]
    environment = {key: value for key, value in os.environ.items() if not key.startswith("XDG_")} | {
        "HOME": str(directory)
    }
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=launcher, args=flags, env=environment)
        try:
            yield browser
        finally:
            browser.close()


def open_page(browser, console=None, **options):
    """Open a page in a new context, signed in if `console` is given. `page.errors` collects errors."""
    context = browser.new_context(
        **{"viewport": DESKTOP_VIEWPORT, "locale": "en-GB", "reduced_motion": "reduce"} | options
    )
    context.set_default_timeout(60_000)
    for name, value in console.http.cookies.items() if console else ():
        context.add_cookies(
            [{"name": name, "value": value, "url": console.origin, "secure": True, "httpOnly": True}]
        )
    page = context.new_page()
    page.errors = errors = []
    page.on("pageerror", lambda error: errors.append(str(error)))
    page.on("console", lambda line: "Content Security Policy" in line.text and errors.append(line.text))
    page.on("dialog", lambda dialog: errors.append(f"unexpected dialog: {dialog.message}"))
    return page


def navigate_to(page, console, path):
    page.goto(f"{console.origin}/console/#/{path}")
    expect(page.locator(f"main.page-{path.partition('/')[0]}")).to_be_visible()
    if "/" in path:
        expect(page.locator(f'.tabs [aria-current][href="#/{path}"]')).to_be_visible()
    expect(page.locator(".region:empty")).to_have_count(0)


def click_button(page, name):
    """Click a button in the open dialog, or in the page if no dialog is open."""
    scope = page.locator("dialog[open]") if page.locator("dialog[open]").count() else page
    scope.get_by_role("button", name=name, exact=True).first.click()


def submit_dialog(page, open_label, submit_label, fields):
    click_button(page, open_label)
    dialog = page.locator("dialog[open]")
    expect(dialog).to_be_visible()
    heading = dialog.locator("h2").get_attribute("id")
    for label, value in fields.items():
        control = dialog.get_by_label(label, exact=True)
        if isinstance(value, dict):
            control.set_input_files({"mimeType": "application/octet-stream"} | value)
        elif control.evaluate("element => element.tagName") == "SELECT":
            control.select_option(label=value)
        else:
            control.fill(value)
    click_button(page, submit_label)
    expect(page.locator(f"#{heading}")).to_have_count(0)


def run_voice_turn(page, *, use_keyboard=True):
    """Hold the talk button until the fake microphone's audio has been sent. Return the reply's audio."""
    sent, received = [], []

    def record_frames(socket):
        socket.on("framesent", lambda frame: isinstance(frame, bytes) and sent.append(len(frame)))
        socket.on("framereceived", lambda frame: isinstance(frame, bytes) and received.append(frame))

    page.on("websocket", record_frames)
    page.reload()
    page.get_by_role("button", name="Hold to talk").focus()
    page.get_by_role("button", name="Hold to talk").hover()
    page.keyboard.down("Space") if use_keyboard else page.mouse.down()
    expect(page.locator(".status")).to_have_text("Listening…")
    while sum(sent) < 2 * 48_000 * 3:
        expect(page.locator(".status")).to_have_text("Listening…")
        page.wait_for_timeout(100)
    page.keyboard.up("Space") if use_keyboard else page.mouse.up()
    expect(page.locator(".status")).to_have_text("Hold to talk")
    return b"".join(received)
