"""Voice turns in Chromium, with an emulation of WebKit's navigator.audioSession rules."""

import pytest

from tests.console.console_client import (
    PHONE_VIEWPORT,
    click_button,
    navigate_to,
    open_page,
    run_voice_turn,
    submit_dialog,
)

pytestmark = pytest.mark.system

AUDIO_SESSION_SCRIPT = """
const tracks = [];
let type = "auto";
const allowsCapture = () => ["auto", "play-and-record"].includes(type);
navigator.audioSession = {
  get type() { return type; },
  set type(value) {
    type = value;
    if (!allowsCapture() && tracks.some((track) => track.readyState === "live"))
      throw new Error("The session type ended a microphone track.");
  },
};
const getUserMedia = navigator.mediaDevices.getUserMedia.bind(navigator.mediaDevices);
navigator.mediaDevices.getUserMedia = async (constraints) => {
  if (!allowsCapture()) throw new DOMException("The session type forbids capture.", "InvalidStateError");
  const stream = await getUserMedia(constraints);
  tracks.push(...stream.getTracks());
  return stream;
};
window.playbackTypes = new Set();
const start = AudioBufferSourceNode.prototype.start;
AudioBufferSourceNode.prototype.start = function (...parameters) {
  playbackTypes.add(type);
  return start.apply(this, parameters);
};
"""


def test_reply_uses_playback_session_without_blocking_capture(page, browser, console):
    console.call_operation("add_person", name="Ivo")
    navigate_to(page, console, "devices/add")
    submit_dialog(page, "Invite a phone", "Invite", {"Name": "Ivo’s phone", "Whose": "Ivo"})
    phone = open_page(browser, viewport=PHONE_VIEWPORT)
    phone.add_init_script(AUDIO_SESSION_SCRIPT)
    phone.goto(page.locator("dialog code").inner_text().replace(console.hub.url, console.origin))
    click_button(phone, "Join")
    phone.get_by_role("button", name="Hold to talk").wait_for()
    assert run_voice_turn(phone)
    assert phone.evaluate("[...playbackTypes]") == ["playback"]
    phone.context.close()
    assert not phone.errors
