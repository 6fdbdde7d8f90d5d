"""An offline hub: installed from a wheel, with models from a bundle and Ollama on another host."""

import shutil

import pytest

from tests.support import audio_samples, daemon_process, external_processes, fake_servers
from tests.support.external_processes import run_in_namespace

pytestmark = [pytest.mark.system, pytest.mark.slow]


def test_voice_turn_works_offline_with_bundle_and_lan_ollama(
    installed_command, create_hub, tmp_path, monkeypatch
):
    monkeypatch.setattr(daemon_process, "HEARTH_EXECUTABLE", installed_command)
    monkeypatch.chdir(tmp_path)
    settings = {"mqtt": {"enabled": True}, "local": {"url": "http://10.77.0.2:11434"}}
    settings["voice"] = {"en": "en_US-ljspeech-medium"}
    create_hub(**settings, fork=False).run("bundle", "create", bundle_file := tmp_path / "hearth.zip")
    with (
        external_processes.create_namespace("offline") as hub_namespace,
        external_processes.create_namespace("ollama") as ollama_namespace,
    ):
        external_processes.create_veth_pair(hub_namespace, ollama_namespace)
        server_class = fake_servers.ThreadingHTTPServer
        monkeypatch.setattr(
            fake_servers, "ThreadingHTTPServer", lambda _, handler: server_class(("", 11434), handler)
        )
        model = run_in_namespace(ollama_namespace, fake_servers.FakeOllama)
        model.script = [["Paris."], ["Because of the air."]]
        # With an empty PATH, only the bundle's Mosquitto is found.
        wrapper = [shutil.which("nsenter"), f"--net=/run/netns/{hub_namespace}"]
        hub = create_hub(
            **settings, fork=False, wrapper=wrapper, env={"HEARTH_CACHE": str(tmp_path / "cache"), "PATH": ""}
        )
        assert "mosquitto" in hub.run("bundle", "import", bundle_file).stdout
        hub.start(lambda: run_in_namespace(hub_namespace, hub.is_healthy))
        (question := tmp_path / "question.wav").write_bytes(
            audio_samples.encode_file(audio_samples.make_utterance("Why is the sky blue?"))
        )
        output = hub.run("ask", "--audio", question, "--out", tmp_path / "answer.wav").stdout
        assert "Because of the air." in output and "sky" in model.prompt[-1]
        assert (tmp_path / "answer.wav").stat().st_size > 10_000
        assert "broker is connected" in hub.log and "Getting" not in hub.log and hub.run_json("ledger") == []

        model.close()
        assert "OLLAMA_HOST=0.0.0.0" in hub.run("doctor", check=False).stdout
        hub.stop()
    shutil.rmtree(tmp_path / "cache")
    bundle_file.unlink()
