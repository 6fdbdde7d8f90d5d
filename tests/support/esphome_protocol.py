"""Device side of the ESPHome native API, and the HTTP fetch of reply audio."""

import base64
import io
import socket
import struct
import threading
from contextlib import suppress

import av
from aioesphomeapi.core import MESSAGE_TYPE_TO_PROTO
from cryptography.exceptions import InvalidTag
from noise.connection import NoiseConnection

MESSAGE_TYPE_IDS = {message_class: type_id for type_id, message_class in MESSAGE_TYPE_TO_PROTO.items()}


class NoiseApiConnection:
    """Server end of one Noise-encrypted API connection."""

    def __init__(self, connection, key, name, mac):
        self.socket, self._reader, self._lock = connection, connection.makefile("rb"), threading.RLock()
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._noise = noise = NoiseConnection.from_name(b"Noise_NNpsk0_25519_ChaChaPoly_SHA256")
        noise.set_as_responder()
        noise.set_psks(base64.b64decode(key))
        noise.set_prologue(b"NoiseAPIInit\0\0")
        noise.start_handshake()
        try:
            self._read_frame()
            self._write_frame(b"\1" + f"{name}\0{mac}\0".encode())
            noise.read_message(self._read_frame()[1:])
        except (InvalidTag, ValueError) as error:
            self._write_frame(
                b"\1Handshake MAC failure" if isinstance(error, InvalidTag) else b"\1Bad indicator byte"
            )
            raise ConnectionError from None
        self._write_frame(b"\0" + noise.write_message())

    def _read_frame(self):
        if len(header := self._reader.read(3)) < 3:
            raise ConnectionError
        if header[0] != 1:
            raise ValueError
        return self._reader.read(int.from_bytes(header[1:]))

    def _write_frame(self, frame):
        self.socket.sendall(b"\1" + len(frame).to_bytes(2) + frame)

    def read(self):
        data = self._noise.decrypt(self._read_frame())
        return MESSAGE_TYPE_TO_PROTO[int.from_bytes(data[:2])].FromString(data[4:])

    def write(self, message, type_id=None):
        data = message if type_id else message.SerializeToString()
        with self._lock, suppress(OSError):
            header = struct.pack(">HH", type_id or MESSAGE_TYPE_IDS[type(message)], len(data))
            self._write_frame(self._noise.encrypt(header + data))


def fetch_audio_frames(client, path, file_format):
    client.request("GET", path)
    if (response := client.getresponse()).status != 200:
        return
    if file_format != "flac":
        with av.open(io.BytesIO(response.read()), "r") as file:
            yield from file.decode(audio=0)
        return
    # Bypass FFmpeg's demuxer, which reads further ahead than the firmware. HTTP chunks hold whole frames.
    decoder, data = av.CodecContext.create("flac", "r"), b""
    while chunk := response.read1(1 << 20):
        data += chunk
        if response.chunk_left:
            continue
        if data.startswith(b"fLaC"):
            decoder.extradata, offset, is_last = data[8:42], 4, False
            while not is_last:
                offset, is_last = (
                    offset + 4 + int.from_bytes(data[offset + 1 : offset + 4]),
                    data[offset] & 128,
                )
            data = data[offset:]
        if data:
            yield from decoder.decode(av.Packet(data))
        data = b""
