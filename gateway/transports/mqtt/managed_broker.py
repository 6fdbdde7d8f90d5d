"""Mosquitto as a child process, with a login and an ACL per device and no message persistence."""

import asyncio
import base64
import getpass
import hashlib
import os
import secrets
import signal
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import replace

from gateway.core import lan
from gateway.core.executables import find_executable
from gateway.core.paths import DataPaths, shorten_socket_path, write_private_file
from gateway.core.process_supervisor import RestartBackoff, SupervisedProcess
from gateway.core.rate_limit import TokenBucket
from gateway.fleet.device_registry import DeviceRegistry
from gateway.transports.json_protocol import MAX_FRAME_BYTES
from gateway.transports.mqtt.client import ACK_TIMEOUT_SECONDS, BrokerClient, BrokerLogin, LoginRefusedError

HUB_USER, PROBE_USER = "hub", "probe"
SOCKET_NAME = "broker.sock"
RELOAD_POLL_SECONDS = 0.02
HASH_ROUNDS = 101  # Mosquitto's default, which suffices for long random passwords
# Limited per device, since all share the broker's queue to the hub. Live audio is 50 packets per second.
PACKET_BURST, PACKETS_PER_SECOND = 2000, 500
CHUNK_BYTES = 16 << 10  # the rate limiter counts each chunk as a packet

CONFIG_TEMPLATE = f"""\
user {{user}}
listener 0 {SOCKET_NAME}
allow_anonymous false
password_file passwords
acl_file acl
persistence false
persistent_client_expiration 1h
max_packet_size {MAX_FRAME_BYTES}
max_queued_messages 20000
max_queued_bytes {4 * MAX_FRAME_BYTES}
memory_limit {256 << 20}
sys_interval 0
log_type error
"""
# Keyed on the user name (%u), because clients choose their client id.
ACL = f"""\
pattern write hearth/%u/up
pattern write hearth/%u/up/audio
pattern read hearth/%u/down
pattern read hearth/%u/down/audio
user {HUB_USER}
topic readwrite hearth/#
"""


class ManagedBroker:
    """Mosquitto listens on a Unix socket. The hub terminates TLS, so that it can reject non-LAN peers."""

    name = "The hub's MQTT broker"

    def __init__(self, paths: DataPaths, registry: DeviceRegistry) -> None:
        executable, directory = find_executable(paths, "mosquitto") or "", paths.root / "mqtt"
        self._directory, self._registry = directory, registry
        self._password = secrets.token_hex(20)
        self._process = SupervisedProcess([executable, "-c", "mosquitto.conf"], directory, {})
        self._relays: set[asyncio.StreamWriter] = set()
        config = CONFIG_TEMPLATE.format(user=getpass.getuser() if os.geteuid() else "root")
        write_private_file(directory / "mosquitto.conf", config.encode())
        write_private_file(directory / "acl", ACL.encode())
        self._write_passwords(self._get_logins())

    async def run(self) -> None:
        backoff = RestartBackoff()
        try:
            while True:
                await self._process.run()
                await backoff.wait()
        finally:
            for writer in self._relays:
                writer.transport.abort()

    @asynccontextmanager
    async def open_login(self) -> AsyncIterator[BrokerLogin]:
        with shorten_socket_path(self._directory / SOCKET_NAME) as path:
            yield BrokerLogin(path, 0, HUB_USER, self._password)

    async def update_logins(self) -> None:
        """Rewrite the password file and reload. Mosquitto disconnects clients whose login was removed."""
        probe_password = secrets.token_hex(20)
        await asyncio.to_thread(self._write_passwords, self._get_logins() | {PROBE_USER: probe_password})
        self._process.send_signal(signal.SIGHUP)
        # Mosquitto does not signal a completed reload, so poll until it accepts the new probe password.
        async with asyncio.timeout(ACK_TIMEOUT_SECONDS), self.open_login() as login:
            probe_login = replace(login, username=PROBE_USER, password=probe_password)
            while True:
                try:
                    async with BrokerClient(probe_login).connect():
                        return
                except LoginRefusedError:
                    await asyncio.sleep(RELOAD_POLL_SECONDS)

    async def relay_connection(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._relays.add(writer)
        try:
            if lan.is_lan_address(writer.get_extra_info("peername", [""])[0]):
                with shorten_socket_path(self._directory / SOCKET_NAME) as path:
                    from_broker, to_broker = await asyncio.open_unix_connection(path)
                await asyncio.gather(_copy_rate_limited(reader, to_broker), _copy_stream(from_broker, writer))
        except OSError:
            pass  # the broker is restarting; the device will reconnect
        finally:
            self._relays.discard(writer)
            writer.close()

    def _get_logins(self) -> dict[str, str]:
        tokens = {device.id: device.token for device in self._registry.active_devices}
        return {HUB_USER: self._password} | tokens

    def _write_passwords(self, logins: dict[str, str]) -> None:
        lines = []
        for user, password in logins.items():
            salt = secrets.token_bytes(12)
            hashed = hashlib.pbkdf2_hmac("sha512", password.encode(), salt, HASH_ROUNDS)
            encoded = "$".join(base64.b64encode(part).decode() for part in (salt, hashed))
            lines.append(f"{user}:$7${HASH_ROUNDS}${encoded}\n".encode())
        write_private_file(self._directory / "passwords", b"".join(lines))


async def _copy_rate_limited(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    bucket = TokenBucket(PACKET_BURST, PACKETS_PER_SECOND)
    with suppress(OSError, RuntimeError, asyncio.IncompleteReadError):
        while True:
            header = await reader.readexactly(2)  # MQTT fixed header: packet type, then a varint length
            while header[-1] & 0x80 and len(header) < 5:
                header += await reader.readexactly(1)
            remaining = sum((byte & 0x7F) << 7 * index for index, byte in enumerate(header[1:]))
            while header or remaining:
                if seconds := bucket.get_wait_seconds():
                    await asyncio.sleep(seconds)
                    # Oversleeping indicates overload, so it must not accrue extra tokens.
                    bucket.discard_surplus()
                bucket.take_token()
                chunk = await reader.readexactly(min(remaining, CHUNK_BYTES))
                writer.write(header + chunk)
                header, remaining = b"", remaining - len(chunk)
                await writer.drain()
    writer.close()


async def _copy_stream(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with suppress(OSError, RuntimeError):  # uvloop raises RuntimeError on write after close
        while data := await reader.read(1 << 16):
            writer.write(data)
            await writer.drain()
    writer.close()
