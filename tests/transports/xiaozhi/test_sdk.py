"""Interoperability with the third-party xiaozhi-sdk client, on loopback only."""

import asyncio
import secrets

import numpy as np
import pytest
import xiaozhi_sdk.ota
from xiaozhi_sdk import XiaoZhiWebsocket

from gateway.locales.normalization import normalize_transcript
from tests.support import audio_samples
from tests.support.daemon_process import wait_until
from tests.support.fake_servers import make_tool_call
from tests.support.transcription import with_fake_and_real_engines
from tests.support.voice_clients import RECEIVE_TIMEOUT_SECONDS

MAC = "02:00:00:00:00:01"


@pytest.fixture(autouse=True)
def _stay_on_loopback(monkeypatch):
    """The SDK would otherwise connect a socket to a public address to find its own."""
    monkeypatch.setattr(xiaozhi_sdk.ota, "get_ip", lambda: "127.0.0.1")
    monkeypatch.setenv("no_proxy", "127.0.0.1")


def create_sdk_client(hub, ota_url):
    inbox = asyncio.Queue()
    url = f"ws://127.0.0.1:{hub.port}/xiaozhi/v1/"
    return XiaoZhiWebsocket(inbox.put, url=url, ota_url=ota_url, audio_sample_rate=16000), inbox


async def collect_texts(inbox):
    texts = []
    while (message := await asyncio.wait_for(inbox.get(), RECEIVE_TIMEOUT_SECONDS)).get("state") != "stop":
        texts += [message["text"]] if "text" in message else []
    return texts


@with_fake_and_real_engines
async def test_sdk_activates_and_completes_voice_turn(hub, call_admin, device, fake_ollama, engines):
    fake_ollama.script = [["The garden is lovely today."]]
    sdk, inbox = create_sdk_client(hub, f"{hub.url}/xiaozhi/ota/")
    call_admin("open_pairing")
    assert not await sdk.init_connection(MAC)
    await sdk.close()
    call_admin(
        "confirm_pairing", code=(await sdk.ota.activate_device())["activation"]["code"], name="laptop 1"
    )
    assert await sdk.ota.check_activate("")
    sdk, inbox = create_sdk_client(hub, sdk.ota_url)  # unlike the firmware, it checks in only at startup
    assert await sdk.init_connection(MAC)
    utterance = audio_samples.make_utterance("Why is the sky blue?", 2)
    for frame in audio_samples.split_frames(utterance, 1920)[:-1]:
        await sdk.send_audio(frame)
    transcript, *reply = await collect_texts(inbox)
    await sdk.close()
    assert normalize_transcript(transcript) == "why is the sky blue"
    assert " ".join(reply) == "The garden is lovely today."
    played = audio_samples.encode_file(np.concatenate(sdk.output_audio_queue))
    assert normalize_transcript(hub.transcribe_audio(device, played)) == "the garden is lovely today"


@pytest.mark.integration
async def test_sdk_with_token_url_sends_text_and_serves_tool_call(hub, fake_cloud):
    name, volumes = f"laptop{secrets.randbits(12)}", []
    sdk, inbox = create_sdk_client(hub, f"{hub.add_device(name=name).url}/xiaozhi/ota/")
    tool = {
        "name": "self.audio_speaker.set_volume",
        "tool_func": lambda arguments: (volumes.append(arguments), False),
    }
    await sdk.set_mcp_tool([tool])
    assert await sdk.init_connection(MAC)
    await asyncio.to_thread(wait_until, lambda: sdk.mcp_tools_payload["result"]["tools"])
    fake_cloud.script = [[make_tool_call(f"{name}_audio_speaker_set_volume", {"volume": 20})]]
    await sdk.send_text("Turn your volume down to twenty")
    assert (await collect_texts(inbox))[-1] == "Done."
    await sdk.close()
    assert volumes == [{"volume": 20}]
