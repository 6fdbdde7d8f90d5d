"""Runs a full tool loop for each preset, against a fake that enforces the provider's API rules."""

import json
import re
from urllib.parse import urlsplit

import pytest
import pytest_asyncio
from pydantic import ValidationError

from gateway.agent.cloud.connection_test import check_provider
from gateway.agent.cloud.presets import PRESETS, get_extra_fields
from gateway.core.errors import HearthError
from gateway.core.settings import CloudSettings, ProviderSettings, Settings
from gateway.privacy.egress import EgressGateway
from tests.support import fake_servers
from tests.support.in_process_agent import open_agent

KEY = "sk-contract-key"
COMMON_FIELDS = {"model", "messages", "tools", "stream", "stream_options", "reasoning_effort"}
SIGNATURE = {"google": {"thought_signature": "c2lnbmF0dXJl0123456789"}}
REASONING_BLOCK = {"type": "reasoning.text", "format": "anthropic-claude-v1", "index": 0}
ENCRYPTED_BLOCK = {"type": "reasoning.encrypted", "data": "QUJD0123456789abcdefABCDEF0123456789", "index": 1}


def walk_schema(value):
    if isinstance(value, dict):
        yield value
    for item in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from walk_schema(item)


def list_tool_steps(body):
    return [message for message in body["messages"] if message.get("tool_calls")]


def check_openai(body):
    if unknown := body.keys() - COMMON_FIELDS:
        yield f"Unrecognized request argument supplied: {min(unknown)}"
    if any(message.keys() & {"reasoning_content", "reasoning_details"} for message in body["messages"]):
        yield "Unknown parameter in messages"
    default_effort = "none" if body["model"].startswith("gpt-5.4") else "medium"
    if body.get("tools") and body.get("reasoning_effort", default_effort) != "none":
        yield "Function tools with reasoning_effort are not supported"


def check_anthropic(body):
    if body.get("thinking", {}).get("type") == "adaptive":
        yield "Adaptive thinking is not available here"
    for tool in body.get("tools", ()):
        if (schema := tool["function"]["parameters"]).get("type") != "object" or "anyOf" in schema:
            yield "input_schema must be an object"


def check_gemini(body):
    if unknown := body.keys() - COMMON_FIELDS:
        yield f"Unknown name {min(unknown)}: Cannot find field."
    if body.get("reasoning_effort", "medium") not in ("low", "medium", "high"):
        yield "This thinking level is not supported"
    if any("enum" in entry and entry.get("type") != "string" for entry in walk_schema(body.get("tools"))):
        yield "enum: only allowed for STRING type"
    if any(step["tool_calls"][0].get("extra_content") != SIGNATURE for step in list_tool_steps(body)):
        yield "Function call is missing a thought_signature"


def check_deepseek(body):
    is_thinking = (
        body.get("thinking", {}).get("type") != "disabled" and body.get("reasoning_effort") != "none"
    )
    if is_thinking and not all(step.get("reasoning_content") for step in list_tool_steps(body)):
        yield "The reasoning_content in the thinking mode must be passed back"


def check_dashscope(body):
    if not isinstance(body.get("enable_thinking", True), bool):
        yield "enable_thinking must be a boolean"
    if body.get("reasoning_effort", "xhigh") not in ("low", "medium", "xhigh"):
        yield "reasoning_effort is not supported with this value"


def check_openrouter(body):
    expected = [REASONING_BLOCK | {"text": "Let me look.", "signature": "c2ln0123456789"}, ENCRYPTED_BLOCK]
    if any(step.get("reasoning_details") != expected for step in list_tool_steps(body)):
        yield "Invalid signature in thinking block"


def check_common(body):
    """Every call must be followed by its result, and function names must be valid."""
    call_ids = [call["id"] for step in list_tool_steps(body) for call in step["tool_calls"]]
    if call_ids != [message["tool_call_id"] for message in body["messages"] if message["role"] == "tool"]:
        yield "tool_calls must be followed by tool messages"
    if not all(re.fullmatch(r"[\w-]{1,64}", tool["function"]["name"]) for tool in body.get("tools", ())):
        yield "Invalid function name"


RULES = {
    "OpenAI": ("/v1", check_openai),
    "Anthropic": ("/v1", check_anthropic),
    "Gemini": ("/v1beta/openai", check_gemini),
    "DeepSeek": ("/v1", check_deepseek),
    "DashScope": ("/compatible-mode/v1", check_dashscope),
    "OpenRouter": ("/api/v1", check_openrouter),
    "Azure": ("/openai/v1", check_openai),
}


class ContractServer(fake_servers.ScriptedServer):
    def __init__(self, name):
        self.name, self.violations = name, []
        super().__init__()

    def handle_request(self, handler, raw, body):
        self.record_request(handler, raw, body)
        base, check = RULES[self.name]
        problems, status = [*check_common(body), *check(body)], 400
        if handler.path != f"{base}/chat/completions":
            problems, status = ["Resource not found"], 404
        elif (key := handler.headers.get("Authorization")) != f"Bearer {KEY}":
            problems, status = [f"Incorrect API key provided: {key}"], 401
        self.violations += problems
        fake_servers.send_headers(handler, status if problems else 200)
        if problems:
            error = {"error": {"message": problems[0]}}
            handler.wfile.write(json.dumps([error] if self.name == "Gemini" else error).encode())
            return
        for delta in [{"content": "Done."}] if list_tool_steps(body) else self.create_call_deltas():
            handler.wfile.write(f"data: {json.dumps({'choices': [{'delta': delta}]})}\n\n".encode())
        handler.wfile.write(b"data: [DONE]\n\n")

    def create_call_deltas(self):
        step = fake_servers.make_tool_call("tell_time", {})
        if self.name == "Gemini":
            step["tool_calls"][0]["extra_content"] = SIGNATURE
        if self.name == "OpenRouter":
            fragments = [{"text": "Let me"}, {"text": " look."}, {"signature": "c2ln0123456789"}]
            return [
                *({"reasoning_details": [REASONING_BLOCK | entry]} for entry in fragments),
                {"reasoning_details": [ENCRYPTED_BLOCK]},
                step,
            ]
        is_thinking = self.name == "DeepSeek" and "thinking" not in self.requests[-1]
        return [{"reasoning_content": "Let me look."}, step] if is_thinking else [step]


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def shared_agent(tmp_path_factory, _fake_servers, encoder):
    async with open_agent(tmp_path_factory.mktemp("contracts"), local={"url": _fake_servers[0].url}) as agent:
        agent.register_tool(
            "pick", parameters={"type": "object", "properties": {"size": {"enum": ["small", "large"]}}}
        )
        agent.settings = await agent.resolve_instance(Settings)
        agent.egress = await agent.resolve_instance(EgressGateway)
        yield agent


@pytest.fixture
def connect(shared_agent, monkeypatch):
    """Returns a function that configures a fake provider, and returns the fake and its settings."""
    servers = []
    monkeypatch.setenv("OPENAI_API_KEY", KEY)

    def connect_provider(name, path, **options):
        servers.append(server := ContractServer(name))
        provider = CloudSettings(url=server.url + path, **options)
        monkeypatch.setitem(vars(shared_agent.settings), "cloud", provider)
        return server, provider

    yield connect_provider
    for server in servers:
        server.close()


@pytest.mark.integration
@pytest.mark.asyncio(loop_scope="module")
@pytest.mark.parametrize(
    ("name", "path", "options"),
    [
        *((entry.name, urlsplit(entry.url).path, {"model": entry.model}) for entry in PRESETS),
        ("OpenAI", "/v1", {}),
        ("OpenAI", "/v1", {"model": "gpt-5.6-luna"}),
        ("DeepSeek", "/v1", {"model": "deepseek-flash", "reasoning_effort": "high"}),
        (
            "Azure",
            "/openai/deployments/prod/chat/completions?api-version=2025-01-01",
            {"reasoning_effort": "none"},
        ),
    ],
)
async def test_tool_loop_and_connection_test_satisfy_provider_contract(
    shared_agent, connect, name, path, options
):
    server, provider = connect(name, path, **options)
    await check_provider(shared_agent.egress, provider, "test")
    caller = await shared_agent.create_caller(server.url)
    reply = await shared_agent.run_turn(
        caller, "Ask the cloud which size to pick, and what is in my calendar"
    )
    assert (reply.text, server.violations) == ("Done.", [])
    assert [bool(request["tools"]) for request in server.requests] == [True] * 3
    assert {"pick", "calendar_add"} <= {tool["function"]["name"] for tool in server.requests[-1]["tools"]}


@pytest.mark.integration
@pytest.mark.asyncio(loop_scope="module")
@pytest.mark.parametrize(
    ("name", "path", "options", "key", "expected"),
    [
        ("OpenAI", "/v1", {"model": "gpt-6-astra"}, KEY, "400.*Function tools with reasoning_effort"),
        ("OpenAI", "/v1", {}, "sk-wrong", r"401.*Incorrect API key provided: Bearer \[key\]"),
        ("Gemini", "/v1beta/openai", {"extra_body": {"thinking": False}}, KEY, "Unknown name thinking"),
    ],
)
async def test_connection_test_reports_provider_error_message(
    shared_agent, connect, name, path, options, key, expected
):
    _, provider = connect(name, path, **options)
    with pytest.raises(HearthError, match=expected):
        await check_provider(shared_agent.egress, provider, "test", key)


@pytest.mark.unit
@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, {"reasoning_effort": "none"}),
        ({"model": "openai/gpt-6-luna"}, {"reasoning_effort": "none"}),
        ({"model": "gpt-4o-mini"}, {}),
        ({"model": "gpt-5-mini"}, {}),
        ({"model": "gpt-6.1-sol"}, {}),
        ({"model": "gemini-3.5-flash-lite"}, {}),
        ({"model": "qwen3.8-flash"}, {"enable_thinking": False}),
        ({"reasoning_effort": ""}, {}),
        ({"model": "deepseek-flash", "reasoning_effort": "low"}, {"reasoning_effort": "low"}),
        ({"extra_body": {"top_p": 0.5}}, {"reasoning_effort": "none", "top_p": 0.5}),
    ],
)
def test_extra_fields_default_by_model_unless_configured(options, expected):
    assert get_extra_fields(ProviderSettings(**options)) == expected


@pytest.mark.unit
def test_extra_body_cannot_override_messages():
    with pytest.raises(ValidationError, match="leave out messages"):
        ProviderSettings(extra_body={"messages": []})


@pytest.mark.unit
@pytest.mark.parametrize(
    ("url", "model"),
    [
        ("https://home.openai.azure.com", "gpt-5.4-mini"),
        ("https://home.openai.azure.com/openai/v1/", "gpt-5.4-mini"),
        ("https://home.cognitiveservices.azure.com/openai/responses?api-version=2025-04-01", "gpt-5.4-mini"),
        ("https://home.services.ai.azure.com/api/projects/first", "gpt-5.4-mini"),
        ("https://home.openai.azure.com/openai/deployments/prod/chat/completions?api-version=1", "prod"),
    ],
)
def test_azure_portal_url_is_normalized_to_v1_base(url, model):
    provider = ProviderSettings(url=url)
    assert (provider.url, provider.model) == (f"https://{urlsplit(url).netloc}/openai/v1", model)
