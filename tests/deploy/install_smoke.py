"""The smoke test that scripts/check-install runs on each installation."""

import os

import pytest

from gateway.core.resources import RESOURCE_DIRECTORY
from tests.support import audio_samples, daemon_process

pytestmark = pytest.mark.system


def test_installed_package_serves_turns_outside_checkout(create_hub, fake_ollama, tmp_path, monkeypatch):
    monkeypatch.setattr(daemon_process, "HEARTH_EXECUTABLE", os.environ["HEARTH_INSTALLED"])
    monkeypatch.chdir(tmp_path)
    hub = create_hub(fork=False, mqtt={"enabled": True}, local={"url": fake_ollama.url}).start()
    (tmp_path / "question.wav").write_bytes(
        audio_samples.encode_file(audio_samples.make_utterance("Why is the sky blue?"))
    )
    fake_ollama.script = [["Because of the air."]]
    assert "Because of the air." in hub.run("ask", "--audio", "question.wav", "--out", "answer.wav").stdout
    assert "air" in hub.transcribe_audio(device := hub.add_device(), (tmp_path / "answer.wav").read_bytes())
    assert "10 minutes" in hub.get_reply(device, "Set a timer for ten minutes")
    assert hub.http.get("/console/", follow_redirects=True).status_code == 200
    assert not any(str(RESOURCE_DIRECTORY) in skill["path"] for skill in hub.run_json("skill", "list"))
