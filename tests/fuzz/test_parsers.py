"""Each of Hearth's parsers either accepts a mutated input or raises its documented error, and never hangs."""

import base64
import json
import ssl
import struct
import subprocess

import numpy as np
import pytest
from hearth_satellite import errors, hub_client, messages, pairing, reorder_buffer

from gateway.agent.cloud.stream_parser import CompletionStreamParser
from gateway.core.errors import AdminError, HearthError
from gateway.core.paths import DataPaths
from gateway.core.settings import Settings
from gateway.core.wyoming_frames import Frame, parse_frame, parse_header, serialize_frame
from gateway.fleet import certificates
from gateway.fleet.updates import wearable_image
from gateway.fleet.updates.release import Release
from gateway.speech.codecs import PacketDecoder, PacketEncoder, decode_file
from gateway.store import backup_archive, backup_encryption, backup_restore
from gateway.store.backup_scheduler import BackupScheduler
from gateway.transports.json_protocol import parse_client_message
from gateway.transports.mqtt.frames import FrameSequencer, pack_frame
from gateway.transports.xiaozhi.mcp_client import DeviceMcpClient
from gateway.transports.xiaozhi.messages import Mcp, parse_message
from tests.fuzz.mutations import SCALE, assert_only_raises, generate_mutants
from tests.fuzz.seeds import CLIENT_MESSAGES, WYOMING, XIAOZHI
from tests.support.audio_samples import encode_file
from tests.support.data_directories import (
    PASSPHRASE,
    create_format_1_directory,
    migrate_directory,
    open_store,
)
from tests.support.firmware_simulator import UNIX_PORT_DIRECTORY, find_micropython

TONE = (np.sin(np.arange(4000) / 5) * 9000).astype(np.int16)


@pytest.mark.unit
def test_mutated_client_messages_and_mqtt_frames_parse_or_are_rejected():
    sequencer, audio = (
        FrameSequencer(),
        [pack_frame(turn, number, b"ab") for turn in ("a", 7, None) for number in range(3)],
    )
    for now, data in enumerate(generate_mutants([*CLIENT_MESSAGES, *audio], 4000)):
        with assert_only_raises(data, HearthError):
            sequencer.add_frame(data, now)
        with assert_only_raises(data, HearthError):
            if message := parse_client_message(data):
                sequencer.add_message(message, now)
            if sequencer.deadline and now % 5 == 0:
                sequencer.handle_timeout()


@pytest.mark.parametrize(("codec", "rate"), [("opus", 16000), ("pcm16", 44100)])
@pytest.mark.integration
def test_mutated_audio_packets_decode_or_are_rejected(codec, rate):
    decoder = PacketDecoder(codec, rate)
    for data in generate_mutants(
        [packet for packet, _ in PacketEncoder(codec, 16000, rate).encode(TONE)], 600
    ):
        with assert_only_raises(data, HearthError):
            assert decoder.decode(data).dtype == np.int16


@pytest.mark.integration
def test_mutated_audio_files_decode_or_are_rejected():
    formats = (
        ("wav", "pcm_s16le"),
        ("wav", "pcm_f32le"),
        ("flac", "flac"),
        ("ogg", "libopus"),
        ("webm", "libopus"),
        ("mp3", "mp3"),
        ("adts", "aac"),
        ("aiff", "pcm_s16be"),
    )
    for data in generate_mutants([encode_file(TONE, *kind) for kind in formats], 300):
        with assert_only_raises(data, HearthError):
            decode_file(data, 120)


@pytest.mark.unit
def test_mutated_completion_streams_parse_or_are_rejected():
    call = {
        "index": 0,
        "id": "a",
        "function": {"name": "look", "arguments": '{"a": [1]}'},
        "extra_content": {},
    }
    chunks = [
        {"choices": [{"delta": {"content": "Hi", "reasoning_content": "so"}, "finish_reason": "stop"}]},
        {
            "choices": [{"delta": {"tool_calls": [call, call | {"index": None}]}}],
            "usage": {"total_tokens": 9},
        },
    ]
    for data in generate_mutants(chunks, 2000):
        with assert_only_raises(data, HearthError):
            stream = CompletionStreamParser()
            assert isinstance(stream.feed(b"data: " + data), str)
            stream.feed(b"data: [DONE]")
            stream.get_tool_calls()


@pytest.mark.unit
def test_mutated_xiaozhi_messages_parse_or_are_rejected():
    for data in generate_mutants(XIAOZHI, 3000):
        with assert_only_raises(data, HearthError):
            if isinstance(message := parse_message(data), Mcp):
                (client := DeviceMcpClient()).build_initialize_request()
                list(client.handle_payload({"id": 1, "result": {}}))
                list(client.handle_payload(message.payload))
                list(client.build_stop_requests())


@pytest.mark.unit
def test_mutated_wyoming_frames_parse_or_are_rejected():
    framed = [serialize_frame(Frame(event["type"], event["data"], b"pcm")) for event in WYOMING]
    for data in generate_mutants([*WYOMING, *framed], 2000):
        with assert_only_raises(data, HearthError):
            line, _, body = data.partition(b"\n")
            header = parse_header(line)
            serialize_frame(parse_frame(header, body[: header.body_length]))


@pytest.mark.unit
def test_mutated_release_files_parse_or_are_rejected():
    release = Release.from_image("files", "board", 2, "2.0", b"an\nimage")
    for data in generate_mutants([bytes(release), json.loads(release.manifest_bytes)], 1500):
        with assert_only_raises(data, AdminError):
            assert (
                Release.from_bytes(data if b"\n" in data else data + b"\n\n" + release.image).image
                == release.image
            )


@pytest.mark.integration
def test_mutated_backups_restore_or_are_rejected(tmp_path, monkeypatch):
    paths = migrate_directory(create_format_1_directory(tmp_path / "old"), monkeypatch)
    (paths.root / "skills").mkdir()
    (paths.root / "skills/link").symlink_to("elsewhere")
    with open_store(paths) as store:
        backup = BackupScheduler(store, Settings()).create_backup()
    with backup.open("rb") as file:
        tar = backup_encryption.open_decrypting_reader(file, lambda _: PASSPHRASE).read()
    intact, path = backup.read_bytes(), tmp_path / "damaged"
    for data in generate_mutants([intact], 60):
        path.write_bytes(data)
        with assert_only_raises(data, AdminError):
            assert backup_restore.verify_backup(path, lambda _: PASSPHRASE) and data == intact
    for data in generate_mutants([tar], 30):
        with (
            path.open("wb") as file,
            backup_encryption.open_encrypting_writer(
                backup_archive.read_public_key(paths), file.write
            ) as encrypted,
        ):
            encrypted.write(data)
        with assert_only_raises(data, AdminError):
            backup_restore.restore_backup(
                DataPaths(tmp_path / "other", paths.cache), path, lambda _: PASSPHRASE, replace=True
            )


@pytest.mark.integration
def test_satellite_parsers_survive_mutated_input(tmp_path):
    buffer = reorder_buffer.ReorderBuffer()
    server_messages = [
        {"type": kind, "turn": "a", "text": "Hi", "frames": 2, "listen": True} for kind in ("audio", "done")
    ]
    for data in generate_mutants(
        [*server_messages, pack_frame("a", 0, b"ab"), pack_frame("a", 1, b"ab")], 2000
    ):
        with assert_only_raises(data):
            buffer.add_frame(data)
            buffer.add_message(messages.parse_message(data))
    for data in generate_mutants(
        [b"hearth://[fd00::1]:8321/" + b"ab12-" * 9, b"hearth://hub.local/" + b"ab12" * 9], 500
    ):
        with assert_only_raises(data, errors.UserError):
            pairing.parse_invitation(data.decode(errors="surrogateescape"))
    ca = base64.b64encode(certificates.get_ca_der(DataPaths(tmp_path, tmp_path))).decode()
    for data in generate_mutants(
        [{"ca": ca, "tls_port": 8443, "mqtt_port": 8883, "wake_word": "alexa"}], 200
    ):
        with assert_only_raises(data, ValueError, TypeError, RecursionError):
            hub_info = None
            hub_info = dict(json.loads(data))
        with assert_only_raises(data, ConnectionError):
            assert hub_info is None or isinstance(
                hub_client._parse_hub_info("hub", hub_info, hub_info.get("ca")).tls_context, ssl.SSLContext
            )


# The firmware disconnects on any exception, so only a hang or an interpreter crash is a failure.
MICROPYTHON_SCRIPT = """
import asyncio, sys
sys.path[:0] = sys.argv[1:3]
from wearable import discovery, http_connection, provisioning_page, websocket_client

class Stream:
    def __init__(self, data): self.data = data
    async def read(self, size):
        chunk, self.data = self.data[:size], self.data[size:]
        return chunk

async def http(data):
    connection = http_connection.HttpConnection(Stream(data))
    return await connection.read_body((await connection.read_head())[1])
async def frames(data):
    return await websocket_client.WebSocket(http_connection.HttpConnection(Stream(data))).receive_message()
async def form(data): return provisioning_page.validate_form(provisioning_page.parse_form(data))
async def mdns(data): return discovery.parse_service_port(data)

for line in sys.stdin:
    try:
        print("read" if asyncio.run(globals()[sys.argv[3]](bytes.fromhex(line.strip()))) else "nothing")
    except Exception as error:
        print(type(error).__name__)
"""
SERVICE = b"\x07_hearth\x04_tcp\x05local\0"
BOARD_SEEDS = {
    "http": [b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\n{}"],
    "frames": [b'\x89\0\x81\x0f{"type":"done"}', b"\x82\x7e\0\x80" + bytes(128)],
    "form": [b"ssid=caf%C3%A9+1&password=12345678&hub=10.0.0.2%3A8321&invitation=" + b"ab12" * 9],
    "mdns": [
        struct.pack(">6H", 0, 0x8400, 1, 1, 0, 0)
        + SERVICE
        + b"\0\x0c\0\1\xc0\x0c"
        + struct.pack(">HHI4H", 33, 1, 9, 8, 0, 0, 8321)
        + b"\xc0\x0c"
    ],
}


@pytest.mark.parametrize("parser", BOARD_SEEDS)
@pytest.mark.system
def test_firmware_parsers_survive_mutated_input_on_micropython(parser):
    inputs = list(generate_mutants(BOARD_SEEDS[parser], 500))
    command = [
        find_micropython(),
        "-c",
        MICROPYTHON_SCRIPT,
        wearable_image.FIRMWARE_DIRECTORY,
        UNIX_PORT_DIRECTORY,
        parser,
    ]
    lines = "".join(f"{data.hex()}\n" for data in inputs)
    process = subprocess.run(
        command, input=lines, capture_output=True, text=True, timeout=60 * SCALE, check=True
    )
    results = process.stdout.split()
    assert len(results) == len(inputs) and results[0] == "read" and "MemoryError" not in results
    assert parser != "mdns" or set(results) == {"read", "nothing"}  # its caller handles no exception
