"""Rejection of invalid releases on the device, and rollback of broken versions."""

import json
import ssl
import threading
from contextlib import suppress
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from gateway.core.paths import DataPaths
from gateway.fleet import certificates
from gateway.fleet.updates.release import Release, generate_key
from gateway.fleet.updates.wearable_image import DEFAULT_HARDWARE, ENTRY_POINT, FIRMWARE_DIRECTORY
from tests.support.daemon_process import wait_until
from tests.support.firmware_simulator import RESET_EXIT_STATUS, build_release

pytestmark = pytest.mark.system

APP_SOURCE = (FIRMWARE_DIRECTORY / ENTRY_POINT).read_bytes()


class FakeUpdateServer:
    """Uses the real hub's certificate, and offers releases that the real hub would reject."""

    def __init__(self, hub):
        self.offer, self.rollout, self.reports, self.ranges, self.truncate_at = None, 0, [], [], None
        server_state, hub_info = self, hub.http.get("/pair/hub").json()

        class Handler(BaseHTTPRequestHandler):
            protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

            def handle(self):
                with suppress(OSError):
                    super().handle()

            def do_GET(self):
                if self.path == "/pair/hub":
                    self.send_body(
                        200, json.dumps(hub_info | {"tls_port": server_state.servers[1].server_port}).encode()
                    )
                elif self.path == "/v1/voice":
                    self.send_body(101, b"")
                    self.rfile.read()
                else:
                    server_state.ranges.append(start := int(self.headers["Range"][6:-1]))
                    truncate_at, server_state.truncate_at = server_state.truncate_at, None
                    self.send_body(206, server_state.offer.image[start:], truncate_at)

            def do_POST(self):
                server_state.reports.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
                offer = server_state.offer
                update = offer and {
                    "rollout": str(server_state.rollout),
                    "manifest": offer.manifest_bytes.decode(),
                    "signature": offer.signature.hex(),
                }
                self.send_body(
                    200, json.dumps({"time": hub_info["time"], "update": update, "again": None}).encode()
                )

            def send_body(self, status, body, truncate_at=None):
                self.send_response_only(status)
                self.send_header("Content-Length", len(body))
                self.end_headers()
                self.wfile.write(body[:truncate_at])
                self.close_connection = bool(truncate_at)

        self.servers = [ThreadingHTTPServer(("127.0.0.1", 0), Handler) for _ in range(2)]
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(hub.data_directory / "tls" / "server.pem")
        self.servers[1].socket = tls.wrap_socket(self.servers[1].socket, server_side=True)
        for server in self.servers:
            threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()

    def offer_release(self, release):
        self.offer, self.rollout = release, self.rollout + 1


@pytest.fixture
def fake_hub(hub, publisher):
    fake_hub = FakeUpdateServer(hub)
    fake_hub.files = publisher.create_paired_files()
    fake_hub.files["hub.json"]["place"] = ["127.0.0.1", fake_hub.servers[0].server_port]
    yield fake_hub
    for server in fake_hub.servers:
        server.shutdown()
        server.server_close()


def flip_bit(data, index):
    return data[:index] + bytes([data[index] ^ 1]) + data[index + 1 :]


VALID = build_release(DEFAULT_HARDWARE, 6)
CHANGED_MANIFEST = VALID.manifest_bytes.replace(b":6,", b":7,")
# Each entry holds the release to sign, a function that alters the signed release, and the expected reason.
INVALID_RELEASES = {
    "corrupt image": (
        VALID,
        lambda signed: replace(signed, image=flip_bit(VALID.image, 20_000)),
        "image does not match",
    ),
    "longer image": (VALID, lambda signed: replace(signed, image=VALID.image + b"x"), "size"),
    "changed manifest": (VALID, lambda signed: replace(signed, manifest_bytes=CHANGED_MANIFEST), "signature"),
    "corrupt signature": (
        VALID,
        lambda signed: replace(signed, signature=flip_bit(signed.signature, 99)),
        "signature",
    ),
    "no signature": (VALID, lambda _: VALID, "signature"),
    "untrusted key": (VALID, lambda signed: signed.with_signature(generate_key()), "signature"),
    "other hardware class": (build_release("other-board", 6), None, "other hardware"),
    "lower sequence number": (build_release(DEFAULT_HARDWARE, 4), None, "too low"),
    "equal sequence number": (build_release(DEFAULT_HARDWARE, 5), None, "too low"),
    "path traversal": (build_release(DEFAULT_HARDWARE, 6, {"../main.py": b""}), None, "regular files"),
    "larger than the flash": (
        Release.from_image("files", DEFAULT_HARDWARE, 6, "6", bytes(2 << 20)),
        None,
        "full",
    ),
}


@pytest.mark.parametrize("fault", INVALID_RELEASES)
def test_device_rejects_invalid_release(fault, fake_hub, board, signing_key):
    release, alter_release, reason = INVALID_RELEASES[fault]
    signed = release.with_signature(signing_key)
    fake_hub.offer_release(alter_release(signed) if alter_release else signed)
    board.flash_firmware(signing_key, fake_hub.files, build_release(DEFAULT_HARDWARE, 5)).power_on()
    failed = wait_until(lambda: fake_hub.reports and fake_hub.reports[-1]["failed"])
    assert reason in failed["reason"] and failed["rollout"] == "1"
    board.power_off()
    board.power_on().wait_for_output("checked in as 5.0")
    assert "trial" not in board.output


def test_interrupted_download_resumes_from_offset(fake_hub, board, signing_key):
    fake_hub.offer_release(VALID.with_signature(signing_key))
    fake_hub.truncate_at = 30_000
    board.flash_firmware(signing_key, fake_hub.files).power_on().wait_for_output("checked in as 6.0")
    assert fake_hub.ranges == [0, 28_672]  # rounded down to a whole block


def test_device_sends_nothing_to_hub_with_other_ca(fake_hub, board, signing_key, tmp_path):
    # The server reports the real hub's CA, but its certificate is signed by another.
    certificates.renew_certificate(
        DataPaths(tmp_path / "other", tmp_path), fake_hub.servers[1].socket.context
    )
    board.flash_firmware(signing_key, fake_hub.files).power_on().wait_for_output(
        "no hub at 127.0.0.1 ValueError.*not correctly signed"
    )
    assert "connected" not in board.output and not fake_hub.reports


NEVER_CONNECTS = b"import time\ndef main(settings, slots, feed):\n while 1: feed(); time.sleep(0.05)"
BROKEN_APPS = {
    "syntax error": (b"def main(:", {}, "crashed: SyntaxError"),
    "runtime error": (
        APP_SOURCE.replace(b"led.run()", b"_run_lifecycle(*[None] * 5)"),
        {},
        "crashed: AttributeError",
    ),
    "exit": (b"import sys; sys.exit()", {}, "crashed: SystemExit"),
    "reset": (b"import machine; machine.reset()", {}, "not confirmed in 3 boots"),
    # This version shortens the watchdog timeout itself, so that a slow host cannot reset the valid one.
    "hang": (b"import machine, time\nmachine.WDT(timeout=1000)\nwhile 1: time.sleep(1)", {}, "hung"),
    "never connects": (NEVER_CONNECTS, {"trial_seconds": 0.3}, "did not reach the hub"),
}


@pytest.mark.parametrize("fault", BROKEN_APPS)
def test_broken_version_rolls_back_and_halts_rollout(fault, publisher, board):
    app, settings, reason = BROKEN_APPS[fault]
    publisher.publish_release(build_release(publisher.hardware, 2, {ENTRY_POINT: app}))
    publisher.start_rollout()
    board.flash_firmware(
        publisher.key, publisher.create_paired_files(), hardware=publisher.hardware, **settings
    ).power_on()
    board.wait_for_output("starting 2.0 on trial")
    board.wait_for_output("checked in as factory")
    [rollout] = publisher.get_status_rows("rollouts")
    assert rollout["state"] == "halted" and reason in rollout["reason"]


def test_watchdog_is_armed_before_firmware_import(signing_key, board):
    hanging_release = build_release(
        DEFAULT_HARDWARE, 1, {"wearable/__init__.py": b"import time\nwhile 1: time.sleep(1)"}
    )
    board.flash_firmware(signing_key, firmware_release=hanging_release, watchdog_seconds=1).power_on()
    wait_until(lambda: board.output.count("starting 1.0") == 2)


def test_rollback_from_confirmed_version_keeps_minimum_sequence(fake_hub, board, signing_key):
    fake_hub.offer_release(
        build_release(
            DEFAULT_HARDWARE,
            6,
            {ENTRY_POINT: b"import os\nassert not os.getenv('CRASH')\n" + APP_SOURCE},
        ).with_signature(signing_key)
    )
    board.flash_firmware(signing_key, fake_hub.files, check_seconds=0.1).power_on().wait_for_output(
        "checked in as 6.0"
    )
    board.power_off()
    for _ in range(5):
        assert board.boot_once(CRASH="1").wait(120) == RESET_EXIT_STATUS
    board.power_on().wait_for_output("checked in as factory")
    assert "AssertionError" in fake_hub.reports[-1]["failed"]["reason"]
    fake_hub.offer_release(build_release(DEFAULT_HARDWARE, 5).with_signature(signing_key))
    board.wait_for_output("rejected the update: the sequence number is too low: the highest installed is 6")
    fake_hub.offer_release(build_release(DEFAULT_HARDWARE, 7).with_signature(signing_key))
    board.wait_for_output("checked in as 7.0")
