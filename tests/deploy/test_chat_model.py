import hashlib
import random

import httpx
import ollama
import pytest

from gateway.core import model_catalogue
from gateway.core.resources import RESOURCE_DIRECTORY
from gateway.deploy import chat_model
from tests.support import external_processes

pytestmark = pytest.mark.system


def test_blob_upload_succeeds_when_blob_exists(ollama_url, tmp_path):
    content = random.Random(0).randbytes(8 << 20)  # more than Ollama reads before it disconnects
    (path := tmp_path / "weights").write_bytes(content)
    checksum = f"sha256:{hashlib.sha256(content).hexdigest()}"
    assert [chat_model.upload_blob(ollama_url, path) for _ in range(2)] == [checksum] * 2
    assert httpx.head(f"{ollama_url}/api/blobs/{checksum}").status_code == 200


def test_tool_template_renders_tools_calls_and_results(ollama_url):
    """Uses the small model, since the one with this template is a 3.4 GB download."""
    template = model_catalogue.load_catalogue()["smollm2-1.7b"].template
    call = {"function": {"name": "get_tide", "arguments": {"port": "Oban"}}}
    request = {
        "model": "template-test",
        "tools": [{"type": "function", "function": {"name": "get_tide", "description": "Tell the tide."}}],
        "messages": [
            {"role": "user", "content": "When is high tide?"},
            {"role": "assistant", "tool_calls": [call]},
            {"role": "tool", "content": "At noon."},
        ],
        "_debug_render_only": True,
    }
    with ollama.Client(ollama_url, trust_env=False) as client:
        text = (RESOURCE_DIRECTORY / f"models/templates/{template}.gotmpl").read_text()
        client.create(request["model"], from_=external_processes.CHAT_MODEL, template=text)
        try:
            response = httpx.post(f"{ollama_url}/api/chat", json=request, timeout=None, trust_env=False)
        finally:
            client.delete(request["model"])
    prompt = response.json()["_debug_info"]["rendered_template"]
    for expected in (
        '"description":"Tell the tide."',
        '{"name": "get_tide", "arguments": {"port":"Oban"}}',
        "returned: At noon.",
    ):
        assert expected in prompt
