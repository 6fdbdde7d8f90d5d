"""An external Mosquitto, whose device logins the hub manages through the dynamic security plugin."""

import asyncio
import hashlib
import json
import os
import secrets
import ssl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from urllib.parse import urlsplit

from gateway.core import lan
from gateway.core.declarations import Json
from gateway.core.errors import AdminError
from gateway.core.paths import DataPaths
from gateway.fleet.device_registry import DeviceRegistry
from gateway.transports.mqtt.client import ACK_TIMEOUT_SECONDS, BrokerClient, BrokerLogin, LoginRefusedError
from gateway.transports.mqtt.settings import MqttSettings

CONTROL_TOPIC = "$CONTROL/dynamic-security/v1"
RESPONSE_TOPIC = f"{CONTROL_TOPIC}/response"
HUB_USER = "hearth-hub"


class UnsafeBrokerError(AdminError):
    def __init__(self, cause: str) -> None:
        super().__init__(f"{cause} Or remove mqtt.url to use the managed broker.")


class ExternalBroker:
    def __init__(self, settings: MqttSettings, paths: DataPaths, registry: DeviceRegistry) -> None:
        url = urlsplit(settings.url or "")
        self.name = f"The MQTT broker at {settings.url}"
        self._settings, self._registry = settings, registry
        self._password = secrets.token_hex(20)
        tls = None
        if url.scheme == "mqtts":
            ca_file = settings.ca_file and paths.resolve_path(settings.ca_file)
            try:
                tls = ssl.create_default_context(cafile=ca_file)
            except OSError:
                raise AdminError("mqtt.ca_file: expected the PEM file of the broker's CA.") from None
        elif not lan.is_loopback(url.hostname):
            raise AdminError("mqtt.url: use mqtts://. mqtt:// would send audio and tokens in plaintext.")
        port, password = url.port or (8883 if tls else 1883), os.environ.get(settings.password_env)
        self._admin_login = BrokerLogin(url.hostname or "", port, settings.username, password, tls)

    async def check_security(self) -> None:
        """Raises AdminError if the broker cannot isolate or revoke devices."""
        if not await lan.is_lan_url(self._settings.url or ""):
            raise UnsafeBrokerError("Audio must stay on the LAN, so move the broker there.")
        (defaults,) = await self._run_commands([{"command": "getDefaultACLAccess"}])
        if {acl["acltype"] for acl in defaults["acls"] if acl["allow"]} & {"publishClientSend", "subscribe"}:
            raise UnsafeBrokerError("Its default ACL allows publishing or subscribing. Deny both.")
        with suppress(LoginRefusedError):
            async with BrokerClient(replace(self._admin_login, username=None, password=None)).connect():
                raise UnsafeBrokerError("It accepts anonymous clients. Set allow_anonymous false.")

    @asynccontextmanager
    async def open_login(self) -> AsyncIterator[BrokerLogin]:
        await self.check_security()
        create_commands = _build_create_commands(HUB_USER, self._password, ["hearth/#"], ["hearth/#"])
        await self._run_commands(_build_delete_commands(HUB_USER) + create_commands)
        yield replace(self._admin_login, username=HUB_USER, password=self._password)

    async def update_logins(self) -> None:
        (listing,) = await self._run_commands([{"command": "listClients", "verbose": True}])
        fingerprints = {client["username"]: client.get("textname") for client in listing["clients"]}
        commands = []
        for device in self._registry.devices.values():
            is_stale = device.revoked or fingerprints.get(device.id) != _fingerprint_password(device.token)
            if is_stale and device.id in fingerprints:
                commands += _build_delete_commands(device.id)  # also disconnects the client
            if is_stale and not device.revoked:
                up, down = f"hearth/{device.id}/up", f"hearth/{device.id}/down/#"
                commands += _build_create_commands(device.id, device.token, [up, f"{up}/audio"], [down])
        if commands:
            await self._run_commands(commands)

    async def _run_commands(self, commands: list[Json]) -> list[Json]:
        replies: asyncio.Queue[bytes] = asyncio.Queue()
        correlation_id = secrets.token_hex(8)  # other administrators share the response topic
        request = {"commands": [command | {"correlationData": correlation_id} for command in commands]}

        def on_message(_topic: str, payload: bytes) -> None:
            if correlation_id.encode() in payload:
                replies.put_nowait(payload)

        try:
            async with BrokerClient(self._admin_login, on_message).connect(RESPONSE_TOPIC) as client:
                client.publish_message(CONTROL_TOPIC, json.dumps(request), qos=1)
                try:
                    reply = await asyncio.wait_for(replies.get(), ACK_TIMEOUT_SECONDS + len(commands) / 10)
                except TimeoutError:
                    cause = "No response from the dynamic security plugin, which isolates devices. Enable it."
                    raise UnsafeBrokerError(cause) from None
        except LoginRefusedError as error:
            variable = self._settings.password_env
            raise AdminError(f"Admin login failed ({error}). Check mqtt.username and ${variable}.") from None
        except ssl.SSLCertVerificationError as error:
            raise AdminError(f"Untrusted certificate ({error.verify_message}). Set mqtt.ca_file.") from None
        responses = json.loads(reply)["responses"]
        for response in responses:
            if "error" in response and not response["command"].startswith("delete"):
                raise AdminError(f"The command {response['command']} failed: {response['error']}.")
        return [response.get("data") for response in responses]


def _fingerprint_password(password: str) -> str:
    """Stored with the login, to detect a token rotation even if the hub was stopped at the time."""
    return f"Hearth {hashlib.sha256(b'mark ' + password.encode()).hexdigest()[:16]}"


def _build_delete_commands(user: str) -> list[Json]:
    return [
        {"command": "deleteClient", "username": user},
        {"command": "deleteRole", "rolename": f"hearth-{user}"},
    ]


def _build_create_commands(user: str, password: str, publish: list[str], subscribe: list[str]) -> list[Json]:
    """Creates one role per login, because roles in Mosquitto 2.0 do not support %u patterns."""
    grants = {"publishClientSend": publish, "subscribePattern": subscribe, "publishClientReceive": subscribe}
    acls = [{"acltype": kind, "topic": topic, "allow": True} for kind in grants for topic in grants[kind]]
    role = {"rolename": f"hearth-{user}"}
    return [
        {"command": "deleteRole"} | role,
        {"command": "createRole", "acls": acls} | role,
        {"command": "createClient", "username": user, "password": password, "roles": [role]}
        | {"textname": _fingerprint_password(password)},
    ]
