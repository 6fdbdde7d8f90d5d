"""MQTT-specific behaviour: broker logins, and duplicated or reordered messages."""

import json
import os
import random
import signal

import pytest

from gateway.locales.normalization import normalize_transcript
from tests.support import audio_samples
from tests.support.daemon_process import TIMEOUT_SECONDS, DeviceCredentials, get_free_port, wait_until
from tests.support.external_broker import create_hub_for_broker, run_external_broker
from tests.support.voice_clients import MqttClient

TEXT_MESSAGE = json.dumps({"type": "text", "text": "Tell me a joke", "turn": "once"})


@pytest.mark.integration
def test_reordered_and_duplicated_frames_are_transcribed(hub, device):
    frames = list(enumerate(audio_samples.split_frames(audio_samples.make_utterance("Why is the sky blue?"))))
    shuffled = random.Random(1).sample(frames * 2, len(frames) * 2)
    with MqttClient(hub, device).disable_pacing() as client:
        client.turn = "mixed"
        for index, (sequence, packet) in enumerate(shuffled):
            if index == 20:
                client.start(turn="mixed")
                client.send("stop", turn="mixed", frames=len(frames))
            client.send_audio(packet, sequence)
        response = client.receive_response()
    assert normalize_transcript(response.transcript) == "why is the sky blue"
    assert response.last_message["frames"] == len(response.packets)


@pytest.mark.integration
def test_missing_frame_is_reported_by_number(hub, device, fake_ollama):
    with MqttClient(hub, device).disable_pacing() as client:
        client.start()
        client.stream_audio(audio_samples.make_silence(0.2))
        client.frame_count += 1
        client.stop()
        end = client.receive_response().last_message
    assert (end["code"], end["message"][:14]) == ("audio_stalled", "Frame 10 of 11")


@pytest.mark.system
def test_redelivered_message_runs_once_across_restarts(create_hub, fake_ollama):
    hub = create_hub(mqtt={"enabled": True}, local={"url": fake_ollama.url})
    device = hub.add_device()
    with MqttClient(hub.start(), device).disable_pacing() as client:
        fake_ollama.reset()
        client.send_raw(TEXT_MESSAGE, retain=True)
        assert client.receive_response().reply == "All right."
        client.send_raw(TEXT_MESSAGE)
        assert client.receive_message(TIMEOUT_SECONDS) == {"type": "duplicate", "turn": "once"}
    hub.stop()
    with MqttClient(hub.start(), device) as client:
        client.send_raw(TEXT_MESSAGE)
        assert client.receive_message(TIMEOUT_SECONDS)["type"] == "duplicate"
    assert len(fake_ollama.requests) == 1


def check_isolation_and_revocation(hub, fake_ollama, port=None):
    first, second = hub.add_device(), hub.add_device()
    with pytest.raises(PermissionError):
        MqttClient(hub, DeviceCredentials(first.id, second.token, ""), port)
    with (
        MqttClient(hub, first, port).disable_pacing() as client,
        MqttClient(hub, second, port, topics="hearth/#") as other_client,
    ):
        other_client.client.on_publish = lambda _c, _d, _m, code, _p: other_client.acks.put(code)
        fake_ollama.reset()
        for topic in (client.uplink_topic, f"hearth/{first.id}/down"):
            other_client.client.publish(topic, TEXT_MESSAGE, 1)
            assert str(other_client.acks.get(timeout=TIMEOUT_SECONDS)) == "Not authorized"
        assert client.run_text_turn("Why is the sky blue?").reply == "All right."
        assert other_client.is_quiet() and len(fake_ollama.requests) == 1
        hub.run("device", "revoke", first.id)
        assert client.disconnected.wait(TIMEOUT_SECONDS)
        assert not other_client.disconnected.is_set()
    with pytest.raises(PermissionError):
        MqttClient(hub, first, port)


@pytest.mark.integration
def test_managed_broker_isolates_and_revokes_devices(hub, fake_ollama):
    check_isolation_and_revocation(hub, fake_ollama)


@pytest.mark.system
def test_managed_broker_is_restarted_after_crash(hub, device):
    connect_count = hub.log.count("is connected")
    os.kill(hub.find_child_pid("mosquitto"), signal.SIGKILL)
    wait_until(lambda: hub.log.count("is connected") > connect_count)
    with MqttClient(hub, device).disable_pacing() as client:
        assert client.run_text_turn("Tell me a joke").reply == "All right."


@pytest.mark.integration
def test_external_broker_started_late_isolates_devices(create_hub, fake_ollama, tmp_path):
    port = get_free_port()
    hub = create_hub_for_broker(create_hub, port, local={"url": fake_ollama.url}).start()
    with run_external_broker(tmp_path, port):
        wait_until(lambda: "is connected" in hub.log)
        assert hub.log.count("MQTT broker at") == 2
        check_isolation_and_revocation(hub, fake_ollama, port)


@pytest.mark.integration
@pytest.mark.parametrize(("plugin", "cause"), [(False, "dynamic security"), (True, "allow_anonymous false")])
def test_insecure_external_broker_is_rejected(create_hub, tmp_path, plugin, cause):
    port = get_free_port()
    with run_external_broker(tmp_path, port, plugin=plugin, anonymous=True):
        hub = create_hub_for_broker(create_hub, port).start()
        wait_until(lambda: "cannot be used" in hub.log)
    assert cause in hub.log and "is connected" not in hub.log
