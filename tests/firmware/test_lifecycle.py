"""The complete firmware, including `board.py`, against the real daemon."""

import io
import wave

import numpy as np
import pytest

from gateway.fleet.updates.wearable_image import DEFAULT_HARDWARE, FIRMWARE_DIRECTORY, Pins
from tests.support import audio_samples, external_processes
from tests.support.daemon_process import wait_until
from tests.support.firmware_simulator import FirmwarePublisher, build_release

pytestmark = pytest.mark.system

BYTES_PER_SECOND = 32_000


def encode_wav(pcm):
    with wave.open(file := io.BytesIO(), "wb") as writer:
        writer.setparams((1, 2, 16_000, 0, "NONE", ""))
        writer.writeframes(pcm)
    return file.getvalue()


def find_device(publisher, name):
    return next(device for device in publisher.call_operation("list_devices") if device["name"] == name)


def press_until(board, condition):
    """Hold the button until `condition` is true, since a slow host delays the firmware's polling."""
    board.press_button()
    wait_until(condition)
    board.release_button()


def test_board_with_unset_clock_pairs_runs_turns_and_updates(hub, device, publisher, board):
    board.flash_firmware(publisher.key, hardware=publisher.hardware, check_seconds=0.5, pins=Pins(battery=1))
    (board.directory / "battery").write_text("2000")
    board.power_on().wait_for_output("provisioning")
    invitation = publisher.call_operation("create_pairing_invitation", name="pendant", person="Wearer")
    assert "Joining" in board.request_page(ssid="home", invitation=invitation["link"]).text
    board.wait_for_output("checked in as factory")
    publisher.call_operation("close_pairing")
    wait_until(lambda: find_device(publisher, "pendant")["battery"] == 80)

    board.record_utterance(audio_samples.make_utterance("Remind me in two seconds to water the plants."))
    board.wait_for_output("turn 1 done")
    announcement = board.wait_for_output(r"announcement (\w+)")[1]
    before = len(board.played_audio)
    board.wait_for_output(f"turn {announcement} done")

    publisher.publish_release(build_release(publisher.hardware, 2))
    publisher.start_rollout()
    board.wait_for_output("starting 2.0 on trial")  # deferred until playback has finished
    assert "water the plants" in hub.transcribe_audio(device, encode_wav(board.played_audio[before:])).lower()
    board.wait_for_output("checked in as 2.0")
    assert [row["step"] for row in publisher.get_status_rows("devices")] == ["confirmed"]
    assert find_device(publisher, "pendant")["version"] == "2.0"

    # The unacknowledged reminder is redelivered. A button press acknowledges it.
    wait_until(lambda: "announcement" in board.output.partition("on trial")[2])
    board.record_utterance(audio_samples.make_utterance("What time is it?"))
    board.wait_for_output("turn 1 done")
    board.power_off()
    board.power_on().wait_for_output("starting 2.0$")
    board.wait_for_output("checked in as 2.0")
    assert "announcement" not in board.output.rpartition("starting")[2]
    assert "Traceback" not in board.output and "Error" not in board.output


def test_board_pairs_by_code_and_handles_rotation_and_revocation(publisher, board):
    board.flash_firmware(
        publisher.key,
        {"setup.json": {"ssid": "home", "password": "", "hub": ["127.0.0.1", publisher.hub.port]}},
    )
    publisher.call_operation("open_pairing")
    board.power_on().wait_for_output("press the button to pair")
    press_until(board, lambda: "pairing code" in board.output)
    publisher.call_operation(
        "confirm_pairing", code=board.wait_for_output(r"pairing code (\d{6})")[1], name="clip"
    )
    board.wait_for_output("press the button if")
    publisher.call_operation("close_pairing")
    assert "paired" not in board.output
    press_until(board, lambda: "paired" in board.output)
    board.wait_for_output("checked in")

    publisher.call_operation("rotate_device_token", name="clip")
    board.wait_for_output("checked in")
    publisher.call_operation("revoke_device", name="clip")
    board.wait_for_output("revoked")
    board.wait_for_output("press the button to pair")


def test_button_press_interrupts_reply_and_discards_its_audio(publisher, board, fake_ollama):
    fake_ollama.script.append(["The river runs past the old mill and on to the sea. "] * 20)
    board.flash_firmware(publisher.key, publisher.create_paired_files()).power_on().wait_for_output(
        "checked in"
    )
    board.record_utterance(audio_samples.make_utterance("Tell me a story."))
    wait_until(lambda: len(board.played_audio) > 16_000)
    board.record_utterance(audio_samples.make_utterance("What time is it?"))
    interrupted_at = len(board.played_audio)
    board.wait_for_output("turn 2 done")
    assert "turn 1" not in board.output
    assert interrupted_at < 30 * BYTES_PER_SECOND  # the full story lasts a minute
    assert len(board.played_audio) - interrupted_at < 5 * BYTES_PER_SECOND


def test_self_test_plays_back_recording(signing_key, board):
    board.flash_firmware(signing_key, gain=1).power_on().wait_for_output("provisioning")
    board.record_utterance(tone := (4000 * np.sin(np.arange(4800) / 5)).astype(np.int16))
    board.wait_for_output("Self-test: the microphone peaked at 24%")
    wait_until(lambda: board.played_audio.startswith((tone * 2).tobytes()))
    assert "peaked at 24%" in board.request_page().text


def test_provisioning_page_reports_errors_and_preserves_input(signing_key, board):
    board.flash_firmware(signing_key).power_on().wait_for_output("provisioning")
    response = board.request_page(ssid='"><b>Café & co', password="short")
    assert response.status_code == 400 and "8 to 64" in response.text
    assert 'value="&quot;>&lt;b>Café &amp; co"' in response.text and "short" not in response.text
    assert "too long" in board.request_page(ssid="x" * 5000).text


def test_button_held_at_power_on_starts_provisioning_and_keeps_pairing(publisher, board):
    board.flash_firmware(publisher.key, publisher.create_paired_files()).press_button()
    board.power_on(WIFI_PASSWORD="50% + ünï=&").wait_for_output("provisioning")
    board.release_button()
    board.request_page(ssid="moved", password="50% + ünï=&")
    board.wait_for_output("checked in")


def test_certificate_verification_fails_without_clock_sync(publisher, board):
    board_without_rtc = (
        (FIRMWARE_DIRECTORY / "wearable/board.py").read_bytes().replace(b"machine.RTC().datetime", b"tuple")
    )
    board.flash_firmware(
        publisher.key,
        publisher.create_paired_files(),
        build_release(DEFAULT_HARDWARE, 1, {"wearable/board.py": board_without_rtc}),
    ).power_on()
    board.wait_for_output("no hub at .*certificate validity starts in the future")


def test_board_rediscovers_hub_after_address_change(create_hub, make_board, signing_key):
    with (
        external_processes.create_namespace("firmware-hub") as hub_host,
        external_processes.create_namespace("wearable") as board_host,
    ):
        external_processes.create_veth_pair(hub_host, board_host)
        external_processes.run_ip("-n", board_host, "route", "add", "224.0.0.0/4", "dev", "eth0")
        hub = create_hub(namespace=hub_host, server={"host": "0.0.0.0"})
        publisher = FirmwarePublisher(hub.start(ready=lambda: "mDNS announces" in hub.log), signing_key)
        code = (
            publisher.call_operation("create_pairing_invitation", name="pendant")["code"]
            .replace("-", "")
            .lower()
        )
        config = {"ssid": "home", "password": "", "invitation": code, "nonce": "5a" * 32}
        board = make_board(wrapper=external_processes.build_namespace_command(board_host)).flash_firmware(
            signing_key, {"setup.json": config}
        )
        board.power_on().wait_for_output("checked in")
        board.power_off()

        for number, host in enumerate((hub_host, board_host), 1):
            external_processes.run_ip("-n", host, "address", "add", f"10.78.0.{number}/24", "dev", "eth0")
            external_processes.run_ip("-n", host, "address", "del", f"10.77.0.{number}/24", "dev", "eth0")
        board.power_on().wait_for_output("no hub at 10.77.0.1")
        board.wait_for_output("checked in")
        hub.stop()
