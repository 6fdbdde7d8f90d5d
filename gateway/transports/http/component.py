"""Registers the HTTP endpoints."""

from gateway.transports.http import openapi
from gateway.transports.http.api import DeviceApi
from gateway.transports.http.audio import AudioApi
from gateway.transports.http.chat import ChatApi
from gateway.transports.http.firmware import FirmwareApi
from gateway.transports.http.pairing import PairingApi


def setup(api: DeviceApi, chat: ChatApi, audio: AudioApi, firmware: FirmwareApi, pairing: PairingApi) -> None:
    api.app.add_routes(pairing.get_routes())
    api.endpoints |= {
        ("POST", "/chat/completions"): chat.create_completion,
        ("GET", "/models"): chat.list_models,
        ("POST", "/audio/transcriptions"): audio.create_transcription,
        ("POST", "/audio/speech"): audio.create_speech,
        ("POST", "/turn"): audio.create_turn,
        ("GET", "/openapi.json"): openapi.serve_document,
        ("POST", "/firmware"): firmware.check_in,
        ("GET", "/firmware/image"): firmware.download_image,
    }
