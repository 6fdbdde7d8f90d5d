"""Ollama requests and cache clearing, against a fake server and the real one."""

import asyncio
import json
from contextlib import asynccontextmanager
from pathlib import Path

import pytest

from gateway.core.data_labels import DataLabels
from gateway.core.errors import ErrorCode, HearthError
from gateway.core.settings import LocalLlmSettings
from gateway.llm import ollama_client
from gateway.llm.ollama_client import MAX_CACHED_PROMPTS, OllamaModel
from gateway.llm.types import ChatMessage, ToolCall, ToolSpec
from tests.support import external_processes, fake_servers
from tests.support.daemon_process import wait_until

LABELS = DataLabels("owner")
QUESTION = ChatMessage("user", "When is high water?", LABELS)


class VersionedOllama(fake_servers.FakeOllama):
    def __init__(self, version):
        self.version, self.unload_count, self.load_count, self.max_chars = version, 0, 0, 10**6
        super().__init__()

    def handle_request(self, handler, raw, body):
        if handler.path == "/api/version":
            fake_servers.send_headers(handler)
            handler.wfile.write(json.dumps({"version": self.version}).encode())
        elif len(raw) > self.max_chars:
            fake_servers.send_headers(handler, 400)
            handler.wfile.write(b'{"error": "the input length exceeds the context length"}')
        else:
            self.unload_count += body.get("keep_alive") == 0
            self.load_count += body.get("keep_alive") == -1 and not body.get("messages")
            super().handle_request(handler, raw, body)


@asynccontextmanager
async def run_model(url, monkeypatch, name="smollm2-360m", *, is_managed=False):
    monkeypatch.setattr(ollama_client, "IDLE_THRESHOLD_SECONDS", 0)
    monkeypatch.setattr(ollama_client, "CHECK_INTERVAL_SECONDS", 0.05)
    local = OllamaModel(LocalLlmSettings(url=url, model=name, temperature=0), lambda: is_managed)
    await local.refresh_status()
    task = asyncio.create_task(local.keep_loaded())
    try:
        yield local
    finally:
        task.cancel()
        await asyncio.wait([task])
        await local.close()


@pytest.fixture
def server(request):
    yield (server := VersionedOllama(getattr(request, "param", "0.40.0")))
    server.close()


async def send_chat(local, *messages, tools=()):
    return "".join([delta async for delta in local.stream_reply(messages, tools) if isinstance(delta, str)])


def create_tool_messages(text):
    call, result = ToolCall("", "read_tides", {}), {"status": "ok", "message": text, "diagnosis": ""}
    return ChatMessage("assistant", "", LABELS, (call,)), ChatMessage(
        "tool", "", LABELS, answered_call=call, result=result
    )


@pytest.mark.integration
@pytest.mark.parametrize(
    ("server", "is_managed", "expected_count"),
    [("0.40.0", False, 1), ("0.40.0", True, 0), ("0.24.0", False, 0)],
    indirect=["server"],
)
async def test_model_is_unloaded_when_external_prompt_cache_is_full(
    server, monkeypatch, is_managed, expected_count
):
    async with run_model(server.url, monkeypatch, is_managed=is_managed) as local:
        for index in range(MAX_CACHED_PROMPTS):
            await send_chat(local, ChatMessage("system", f"Conversation {index}", LABELS), QUESTION)
        load_count = server.load_count
        await asyncio.to_thread(wait_until, lambda: server.load_count > load_count + 2)
    assert server.unload_count == expected_count


@pytest.mark.integration
async def test_tool_schemas_are_sent_unmodified(server, monkeypatch):
    zone = {"type": "object", "properties": {"level": {"anyOf": [{"type": "integer", "maximum": 9}]}}}
    schema = {"type": "object", "properties": {"zone": zone}, "additionalProperties": False}
    async with run_model(server.url, monkeypatch) as local:
        await send_chat(local, QUESTION, tools=[ToolSpec("water", "", schema)])
    assert server.requests[-1]["tools"][0]["function"]["parameters"] == schema


@pytest.mark.integration
async def test_context_overflow_is_retried_unless_question_is_too_long(server, monkeypatch):
    server.max_chars = 8000
    async with run_model(server.url, monkeypatch) as local:
        assert await send_chat(local, QUESTION, *create_tool_messages("tide " * 2400)) == "All right."
        assert server.requests[-1]["messages"][0]["content"] == QUESTION.text
        assert server.requests[-1]["truncate"] is False
        with pytest.raises(HearthError) as raised:
            await send_chat(local, ChatMessage("user", "潮" * 8000, LABELS))
    assert raised.value.code == ErrorCode.TOO_LARGE


def list_runner_ids(url):
    """Return the PIDs of the child processes of the Ollama at `url`, one per loaded model."""
    runner_ids = set()
    for directory in Path("/proc/self/task").glob("*"):
        for server_id in (directory / "children").read_text().split():
            if f"OLLAMA_HOST={url}\0".encode() in Path(f"/proc/{server_id}/environ").read_bytes():
                for children in Path(f"/proc/{server_id}/task").glob("*/children"):
                    runner_ids.update(children.read_text().split())
    return runner_ids


@pytest.mark.system
async def test_purge_cache_restarts_real_ollama_runner(ollama_url, monkeypatch):
    async with run_model(ollama_url, monkeypatch, external_processes.CHAT_MODEL) as local:
        initial_ids = list_runner_ids(ollama_url)
        local.purge_cache()
        await asyncio.to_thread(
            wait_until, lambda: (ids := list_runner_ids(ollama_url)) - initial_ids and initial_ids - ids
        )
        assert await send_chat(local, ChatMessage("user", "Say hello.", LABELS))


@pytest.mark.system
async def test_real_ollama_rejects_overlong_question_without_truncation(ollama_url, monkeypatch):
    async with run_model(ollama_url, monkeypatch, external_processes.CHAT_MODEL) as local:
        with pytest.raises(HearthError) as raised:
            await send_chat(local, ChatMessage("user", "7" * 5000, LABELS))
    assert raised.value.code == ErrorCode.TOO_LARGE
