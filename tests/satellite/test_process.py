"""The satellite process against the real daemon."""

import json
import os
import pty
import re
import shutil
import subprocess
import sys
from contextlib import contextmanager

import pytest

from gateway.locales.normalization import normalize_transcript
from tests.support import external_processes
from tests.support.daemon_process import DeviceCredentials, call_operation, get_device_row, wait_until
from tests.support.satellite_process import SOURCE_DIRECTORY, SatelliteProcess

pytestmark = pytest.mark.system


@pytest.fixture
def satellite(hub, pairing_open, fake_ollama, fake_cloud, tmp_path):
    """A satellite that is paired for a new person and not yet running."""
    with SatelliteProcess(tmp_path) as process:
        invitation = call_operation(
            hub, "create_pairing_invitation", name="satellite", person=tmp_path.name[-40:]
        )
        process.run("pair", invitation["link"])
        yield process


def test_pairing_saves_nothing_without_confirmation_or_matching_ca(hub, pairing_open, tmp_path):
    with SatelliteProcess(tmp_path).start("pair", "--hub", hub.url) as satellite:
        code = satellite.wait_until(lambda: re.search(r"\d{3} \d{3}", satellite.output))[0]
        call_operation(hub, "confirm_pairing", code=code, name="unconfirmed")
        assert "Pairing was not saved" in satellite.wait_for_exit(1).log
        code = call_operation(hub, "create_pairing_invitation", name="elsewhere")["code"]
        assert "not found" in satellite.run("pair", "0000-0000" + code[9:], "--hub", hub.url, status=1).log
        assert "not paired" in satellite.run("run", status=78).log


def test_mqtt_satellite_survives_token_rotation_and_exits_when_revoked(hub, satellite, tmp_path):
    credentials, output_path = satellite.credentials, tmp_path / "answer"
    assert satellite.credentials_path.stat().st_mode & 0o777 == 0o600
    satellite.start("run", "--mqtt", "--hold", "--input", "-", "--json", "--output", output_path)
    satellite.wait_until(lambda: get_device_row(hub, credentials["id"])["connections"] == ["mqtt"])
    call_operation(hub, "rotate_device_token", name=credentials["id"])
    satellite.wait_until(
        lambda: (
            satellite.credentials["token"] != credentials["token"]
            and len(satellite.get_events("connected")) > 1
        )
    )
    device = DeviceCredentials(credentials["id"], satellite.credentials["token"], "")
    assert normalize_transcript(satellite.play_utterance("Tell me a joke.")) == "tell me a joke"
    assert normalize_transcript(hub.transcribe_audio(device, output_path.read_bytes())) in (
        "all right",
        "alright",
    )
    hub.get_reply(device, "Remind me in one second to stretch")
    assert "stretch" in satellite.wait_until(lambda: satellite.get_events("announce"))[0]["text"]
    call_operation(hub, "revoke_device", name=device.id)
    satellite.process.wait(60)
    assert "has revoked" in satellite.wait_for_exit(78).log


def test_killed_mqtt_satellite_is_listed_offline(hub, satellite):
    satellite.start("run", "--mqtt", "--hold", "--input", "-")
    satellite.wait_until(lambda: get_device_row(hub, satellite.credentials["id"])["online"])
    satellite.process.kill()
    wait_until(lambda: not get_device_row(hub, satellite.credentials["id"])["online"])


def test_load_test_completes_a_turn_per_device(hub, fake_ollama, tmp_path):
    devices = [call_operation(hub, "add_device", name="load") for _ in range(4)]
    (devices_path := tmp_path / "devices").write_text("\n".join(map(json.dumps, devices)))
    load_test = SatelliteProcess(tmp_path)
    hub_arguments = ["--hub", hub.url, "--ca", hub.data_directory / "ca.pem"]
    recording = load_test.create_recording("Tell me a joke.")
    load_test.run("simulate", devices_path, recording, *hub_arguments, "--pause", 0)
    summary = json.loads(load_test.output)
    assert (summary["answered"], summary["failures"], summary["connections"]) == (4, {}, 4)
    assert 0 < summary["first_sound_ms"]["median"] <= summary["first_sound_ms"]["max"]


@contextmanager
def run_pulseaudio(directory):
    """Run a private PulseAudio with null sinks: `room` is the microphone and `out` the speaker."""
    external_processes.require_or_skip(
        shutil.which("pulseaudio") and shutil.which("parec"), "pulseaudio and its utilities"
    )
    env = {
        "HOME": str(directory),
        "XDG_RUNTIME_DIR": str(directory),
        "PULSE_SERVER": f"unix:{directory}/pulse.sock",
    }
    (directory / ".asoundrc").write_text(
        "pcm.room { type pulse device room.monitor hint.show on }\n"
        "pcm.out { type pulse device out hint.show on }\n"
    )
    modules = [
        "module-null-sink sink_name=room norewinds=1",
        "module-null-sink sink_name=out norewinds=1",
        f"module-native-protocol-unix auth-anonymous=1 socket={directory}/pulse.sock",
    ]
    command = [
        "pulseaudio",
        "-n",
        "--exit-idle-time=-1",
        "--use-pid-file=no",
        *(f"--load={module}" for module in modules),
    ]
    with external_processes.run_process(command, env=os.environ | env):
        wait_until((directory / "pulse.sock").exists)
        yield env


def test_enter_key_runs_turn_through_audio_devices(hub, satellite, tmp_path_factory):
    keyboard, terminal = pty.openpty()
    with (
        run_pulseaudio(directory := tmp_path_factory.mktemp("pa")) as env,
        SatelliteProcess(satellite.directory, env=env) as process,
    ):
        assert "cannot be opened" in process.run("run", "--speaker", "no such card", status=1).log
        process.start("run", "--microphone", "room", "--speaker", "out", "--json", stdin=terminal)
        process.wait_until(lambda: process.get_events("connected"))
        recording = process.create_recording("Tell me a joke.")
        recorder = ["parec", "-d", "out.monitor", "--latency-msec=20"]
        with (
            (directory / "capture").open("wb") as capture,
            external_processes.run_process(recorder, env=os.environ | env, stdout=capture),
        ):
            os.write(keyboard, b"\n")
            subprocess.run(["paplay", "-d", "room", recording], env=os.environ | env, check=True)
            process.wait_until(lambda: process.get_events("done"))
            # 1/3 s of 44.1 kHz stereo is longer than the cue, so the reply has been played.
            process.wait_until(
                lambda: len((directory / "capture").read_bytes().replace(b"\0", b"")) > 44100 * 4 // 3
            )
        assert "joke" in process.get_events("transcript")[0]["text"]
        process.process.terminate()
        process.wait_for_exit()
    os.close(keyboard)
    os.close(terminal)


def test_package_imports_no_hub_code_and_systemd_unit_is_valid(tmp_path):
    assert not [
        path
        for path in SOURCE_DIRECTORY.rglob("*.py")
        if re.search(r"(from|import) gateway", path.read_text())
    ]
    external_processes.require_or_skip(shutil.which("systemd-analyze"), "systemd")
    unit = (
        (SOURCE_DIRECTORY / "hearth-satellite.service")
        .read_text()
        .replace("%h/.local/bin/hearth-satellite", sys.executable)
    )
    (path := tmp_path / "hearth-satellite.service").write_text(unit)
    result = subprocess.run(["systemd-analyze", "verify", path], capture_output=True, text=True)
    assert result.returncode == 0 and "hearth-satellite" not in result.stderr, result.stderr
