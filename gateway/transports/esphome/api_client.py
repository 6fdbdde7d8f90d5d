"""Connects to a device's native API, and translates library errors into `AdminError`."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass

import aioesphomeapi as api
from aioesphomeapi import VoiceAssistantFeature as Feature
from aioesphomeapi import core
from aioesphomeapi.client import APIClient

from gateway.core import lan
from gateway.core.errors import AdminError
from gateway.transports.esphome.audio_endpoint import OutputFormat, select_output_format
from gateway.transports.esphome.repository import normalize_mac, sanitize_name

KEEPALIVE_SECONDS = 10  # the library disconnects after 4.5 intervals without a response

logging.getLogger("aioesphomeapi").setLevel(logging.CRITICAL)  # its errors quote device data
# Malformed messages also reach the event loop's exception logger. The supervisor reconnects.
logging.getLogger("asyncio").addFilter(lambda record: "aioesphomeapi." not in str(record.msg))


@dataclass
class ApiConnection:
    """An open API connection, with the device's self-reported information."""

    client: APIClient
    address: str
    info: api.DeviceInfo
    features: Feature
    output_format: OutputFormat
    disconnected: asyncio.Event

    def __post_init__(self) -> None:
        self.mac = normalize_mac(self.info.mac_address)
        self.node = sanitize_name(self.info.name)
        self.name = sanitize_name(self.info.friendly_name) or self.node
        self.version = sanitize_name(self.info.project_version or self.info.esphome_version)
        self.hardware = sanitize_name(self.info.project_name or self.info.model)


@asynccontextmanager
async def connect_device(addresses: list[str], port: int, key: str | None) -> AsyncIterator[ApiConnection]:
    """`addresses` must be IP addresses, so that the library performs no name resolution."""
    if not (hosts := list(filter(lan.is_lan_address, addresses))):
        raise AdminError("The device has no address on the local network.")
    client = APIClient(
        hosts[0], port, addresses=hosts, noise_psk=key, client_info="Hearth", keepalive=KEEPALIVE_SECONDS
    )
    disconnected = asyncio.Event()

    async def on_stop(_expected: bool) -> None:
        disconnected.set()

    try:
        await client.connect(on_stop, login=True, log_errors=False)
        info, entities, _ = await client.device_info_and_list_entities()
        features = Feature((await client.device_capabilities_compat(info)).voice_assistant.feature_flags)
        if not (features & Feature.VOICE_ASSISTANT and features & Feature.API_AUDIO):
            raise AdminError("The device has no voice assistant, or only UDP audio. Update its firmware.")
        output_format = select_output_format(
            (supported.format, supported.sample_rate, supported.num_channels)
            for entity in entities
            if isinstance(entity, api.MediaPlayerInfo)
            for supported in entity.supported_formats
            if supported.purpose == api.MediaPlayerFormatPurpose.ANNOUNCEMENT
        )
        address = client.connected_address or hosts[0]
        yield ApiConnection(client, address, info, features, output_format, disconnected)
    except core.APIConnectionError as error:
        raise AdminError(_describe_error(error, f"{hosts[0]} port {port}")) from None
    finally:
        client.force_disconnect()


@asynccontextmanager
async def connect_without_key(addresses: list[str], port: int) -> AsyncIterator[ApiConnection]:
    """Try the all-zero key first: an unprovisioned device accepts it, so its new key is sent encrypted."""
    async with AsyncExitStack() as stack:
        try:
            connection = await stack.enter_async_context(connect_device(addresses, port, core.ZERO_NOISE_PSK))
        except AdminError:
            connection = await stack.enter_async_context(connect_device(addresses, port, None))
        yield connection


def _describe_error(error: core.APIConnectionError, endpoint: str) -> str:
    """Replaces the library's message, which may quote device data."""
    match error:
        case core.RequiresEncryptionAPIError():
            return "The device requires an encryption key. Adopt it with --key."
        case core.InvalidEncryptionKeyAPIError():
            return "The device rejected the encryption key. Adopt it with the correct --key."
        case core.EncryptionPlaintextAPIError() | core.EncryptionHelloAPIError():
            return "The device refused encryption. If it has no key, adopt it without --key."
        case core.InvalidAuthAPIError():
            return "The device requires an API password. Replace that with an encryption key."
        case core.ProtocolAPIError() | core.HandshakeAPIError():
            return f"The server at {endpoint} does not implement the ESPHome API."
    return f"No response from {endpoint}. Check that the device is on and on this network."
