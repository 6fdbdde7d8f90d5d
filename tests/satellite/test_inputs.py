"""Parsing of recordings, invitations, addresses, credentials and the battery level."""

import base64
import json

import numpy as np
import pytest
from hearth_satellite import credentials, file_audio, hub_client, system_info
from hearth_satellite.errors import UserError
from hearth_satellite.pairing import parse_invitation

from gateway.core.paths import DataPaths
from gateway.fleet import certificates
from tests.support import audio_samples

pytestmark = pytest.mark.unit


@pytest.mark.parametrize(
    ("codec", "rate", "layout"), [("pcm_f32le", 48000, "stereo"), ("pcm_s24le", 44100, "mono")]
)
def test_wav_variants_decode_to_same_samples(tmp_path, codec, rate, layout):
    samples = audio_samples.make_fan_noise(1)
    (path := tmp_path / "a.wav").write_bytes(audio_samples.encode_file(samples, "wav", codec, rate, layout))
    decoded = np.frombuffer(file_audio.read_recording(path), np.int16)
    assert len(decoded) == len(samples) and np.corrcoef(decoded, samples)[0, 1] > 0.99
    wav = path.read_bytes()
    size_offset = wav.index(b"data") + 4
    for unknown_size in (bytes(4), b"\xff" * 4):  # as left by a streaming or interrupted writer
        path.write_bytes(b"RIFF" + unknown_size + wav[8:size_offset] + unknown_size + wav[size_offset + 4 :])
        assert file_audio.read_recording(path) == decoded.tobytes()
    path.write_text("no sound")
    with pytest.raises(UserError, match="not a WAV"):
        file_audio.read_recording(path)


CODE = "567e-7b32-2773-2393-abb9-723c-670e-00d4-d156"


@pytest.mark.parametrize("text", [CODE.upper(), CODE.replace("-", " – "), f" hearth://[::1]:81/{CODE}/\n"])
def test_invitation_is_parsed_regardless_of_case_and_spacing(text):
    invitation = parse_invitation(text)
    assert (invitation.hub_id[-4:], invitation.secret) == ("723c", "670e00d4d156")
    assert invitation.address == (("::1", 81) if "/" in text else None)


def test_hub_address_is_parsed_and_invalid_input_is_rejected():
    assert {
        hub_client.parse_address(text) for text in ("pi.local", " PI.local:8321", "http://pi.local/v1/")
    } == {("pi.local", 8321)}
    assert hub_client.parse_address("fd00::1") == ("fd00::1", 8321)
    for text in ("", "pi:port", "https://pi:8443", "a..b"):
        with pytest.raises(UserError, match="HOST:PORT"):
            hub_client.parse_address(text)
    with pytest.raises(UserError, match="36 characters"):
        parse_invitation(CODE[1:])


def test_battery_level_ignores_peripherals(tmp_path):
    supplies = {"AC": {"type": "Mains"}, "a-mouse": {"type": "Battery", "scope": "Device", "capacity": 5}}
    for name, files in (supplies | {"bat0": {"type": "Battery", "capacity": 73}}).items():
        assert system_info.read_battery_percent(tmp_path) is None
        (tmp_path / name).mkdir()
        for file, value in files.items():
            (tmp_path / name / file).write_text(f"{value}\n")
    assert system_info.read_battery_percent(tmp_path) == 73


def test_released_credentials_file_round_trips(tmp_path):
    ca = base64.b64encode(certificates.get_ca_der(DataPaths(tmp_path, tmp_path))).decode()
    hub = {"host": "pi.local", "tls_port": 8443, "mqtt_port": None, "wake_word": "alexa", "ca": ca}
    fields = {"hub": hub, "id": "d1", "token": "t", "key": "k"}
    (path := tmp_path / "identity.json").write_text(json.dumps(fields))
    credentials.save_credentials(tmp_path, credentials.load_credentials(tmp_path))
    assert json.loads(path.read_text()) == fields
