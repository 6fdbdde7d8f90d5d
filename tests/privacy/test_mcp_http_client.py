"""The HTTP client for MCP servers."""

import pytest

from gateway.core import lan
from gateway.privacy.mcp_http_client import McpHttpError, create_mcp_http_client
from tests.support import fake_servers

pytestmark = pytest.mark.integration


class ScriptedServer(fake_servers.ScriptedServer):
    def handle_request(self, handler, raw, body):
        self.send_scripted_reply(handler, raw, body, ["{}"], str)


@pytest.fixture
def server():
    server = ScriptedServer()
    yield server
    server.close()


async def test_request_to_local_server_outside_lan_is_refused(server, monkeypatch):
    monkeypatch.setattr(lan, "is_lan_address", lambda address: False)
    async with create_mcp_http_client(None, {}, None) as client:
        with pytest.raises(McpHttpError, match="not on the LAN"):
            await client.post(server.url, json={})
    assert server.requests == []


@pytest.mark.parametrize(
    ("reply", "expected"),
    [([b"x" * (9 << 20)], "larger than 8 MiB"), (fake_servers.HttpStatus(401), "Check the token")],
)
async def test_oversized_response_and_rejected_token_are_reported(server, reply, expected):
    server.script = [reply]
    async with create_mcp_http_client(None, {}, None) as client:
        with pytest.raises(McpHttpError, match=expected):
            await client.post(server.url, json={})


async def test_cookies_are_not_returned(server):
    server.script = [fake_servers.HttpStatus(200, {"Set-Cookie": "visitor=1"})]
    async with create_mcp_http_client(None, {}, None) as client:
        for _ in range(2):
            await client.post(server.url, json={})
    assert "Cookie" not in server.headers[1]
