"""The Ollama client, against a fake server."""

import asyncio
from pathlib import Path

import pytest

from gateway.core.errors import ErrorCode, HearthError
from gateway.core.settings import LocalLlmSettings
from gateway.llm.ollama_client import OllamaModel
from tests.support.daemon_process import wait_until
from tests.support.fake_servers import DISCONNECT

pytestmark = pytest.mark.integration


async def test_cancelled_streams_leak_no_connections(fake_ollama):
    local = OllamaModel(LocalLlmSettings(url=fake_ollama.url, model="smollm2-360m"))
    await local.refresh_status()

    async def collect_reply():
        return [delta async for delta in local.stream_reply([])]

    descriptor_count = len(list(Path("/proc/self/fd").iterdir()))  # noqa: ASYNC240
    for iteration_count in [*range(30)] * 4:
        task = asyncio.create_task(collect_reply())
        for _ in range(iteration_count):
            await asyncio.sleep(0)
        task.cancel()
        await asyncio.wait([task])
    assert await collect_reply() == ["All right."]
    await asyncio.to_thread(
        wait_until, lambda: len(list(Path("/proc/self/fd").iterdir())) <= descriptor_count, 10
    )
    await local.close()


@pytest.mark.parametrize("prefix", [[], ["The capital of "]])
@pytest.mark.parametrize(
    "step", [DISCONNECT, b"[1]\n", b"null\n", b'"text"\n', b"7\n", b"{}\n", b'{"message": 3}\n', b'{"mess']
)
async def test_malformed_stream_raises_model_unavailable(fake_ollama, prefix, step):
    local = OllamaModel(LocalLlmSettings(url=fake_ollama.url, model="smollm2-360m"))
    fake_ollama.script = [[*prefix, step]]
    with pytest.raises(HearthError) as raised:
        _ = [chunk async for chunk in local.stream_reply([])]
    assert raised.value.code == ErrorCode.MODEL_UNAVAILABLE
    await local.close()


@pytest.mark.parametrize("step", [DISCONNECT, b"[1]\n"])
def test_daemon_reports_malformed_stream(hub, device, fake_ollama, step):
    fake_ollama.script = [["A man walks into ", step]]
    assert hub.post_chat(device, "Tell me a joke")["hearth"]["error"]["code"] == "model_unavailable"
