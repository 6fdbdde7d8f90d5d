"""Fails if a module outside `gateway/privacy/` and the allowlist can open a network connection."""

import ast
import re
from pathlib import Path

import pytest

import gateway

# Client libraries, and the calls that open a connection or start a process in other libraries.
CLIENT_MODULES = re.compile(
    r"(httpx2?|httpcore2?|requests|urllib3|urllib\.request|http\.client|smtplib|aiosmtplib|ftplib|imaplib|xmlrpc"
    r"|websockets|ollama|openai|paho|rattler|huggingface_hub|socket|subprocess|mcp|zeroconf|aioesphomeapi)(\.|$)"
)
CLIENT_CALLS = re.compile(
    r"ClientSession|TCPConnector|ws_connect|open_connection|create_connection|create_datagram_endpoint|sock_connect"
    r"|getaddrinfo|create_subprocess_\w+|fetch_url|import_module|__import__"
)

# Module -> the reason why it cannot send user data beyond the LAN.
ALLOWLIST = {
    "admin/dispatcher.py": "imports Hearth's own modules",
    "app/components.py": "imports Hearth's own modules",
    "app/daemon.py": "binds listening sockets",
    "app/models.py": "runs `hearth setup`",
    "cli/admin_client.py": "connects to the admin Unix socket",
    "cli/main.py": "imports Hearth's own modules",
    "cli/sandbox_runner.py": "runs systemd-run",
    "core/discovery.py": "imports Hearth's own modules",
    "core/injection.py": "names the type of the listening sockets",
    "core/lan.py": "resolves configured host names",
    "core/lan_resolver.py": "resolves configured hosts, and rejects addresses beyond the LAN",
    "core/process_supervisor.py": "starts Ollama and Mosquitto",
    "core/settings/__init__.py": "imports Hearth's own modules",
    "deploy/chat_model.py": "downloads for setup, which carry no user data",
    "deploy/checks/models.py": "names a resolver exception",
    "deploy/conda.py": "downloads for setup, which carry no user data",
    "deploy/download.py": "downloads for setup, which carry no user data",
    "deploy/firewall.py": "runs nft",
    "deploy/install/plan.py": "runs sudo",
    "deploy/install/runtime_copy.py": "byte-compiles the installed copy",
    "deploy/install/steps.py": "runs systemctl",
    "deploy/models.py": "imports Hearth's own modules",
    "deploy/ollama_server.py": "probes a loopback port",
    "deploy/provision.py": "downloads for setup, which carry no user data",
    "deploy/systemd_notify.py": "writes to systemd's notify socket",
    "features/calendar/repository.py": "imports Hearth's own modules",
    "features/home_assistant/client.py": "its resolver returns only LAN addresses",
    "features/web_pages/tools.py": "parses an already fetched page in a subprocess",
    "fleet/commands/flash.py": "runs esptool and mpremote on a serial port",
    "fleet/discovery.py": "advertises the hub's address and ports over mDNS",
    "llm/ollama_client.py": "sends no request to an address beyond the LAN",
    "memory/document_indexer.py": "parses local files in a subprocess",
    "speech/asr/vosk.py": "imports the Vosk package",
    "speech/engines.py": "imports Hearth's own modules",
    "speech/wyoming/client.py": "connects only to addresses that it has verified to be on the LAN",
    "tools/mcp/connection.py": "starts configured servers; its HTTP client comes from `privacy`",
    "tools/mcp/server_supervisor.py": "imports Hearth's own modules",
    "tools/subprocess_tools/process.py": "starts configured programs, with authorized input",
    "transports/checks.py": "probes the hub's ports and the configured broker",
    "transports/esphome/api_client.py": "connects only to LAN addresses",
    "transports/esphome/connection.py": "uses a connection that api_client.py opened",
    "transports/esphome/discovery.py": "browses mDNS",
    "transports/esphome/enrollment.py": "uses a connection that api_client.py opened",
    "transports/esphome/reconnect_supervisor.py": "connects only through api_client.py",
    "transports/mqtt/client.py": "connects to the managed broker, or to one verified to be on the LAN",
}


def find_network_apis(source):
    names = []
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            names += [
                prefix + alias.name
                for alias in node.names
                if CLIENT_MODULES.match(prefix + alias.name) or CLIENT_CALLS.fullmatch(alias.name)
            ]
        elif isinstance(node, ast.Attribute | ast.Name):
            name = node.attr if isinstance(node, ast.Attribute) else node.id
            if CLIENT_CALLS.fullmatch(name) or (name == "request" and ast.unparse(node) == "aiohttp.request"):
                names.append(name)
    return names


@pytest.mark.unit
def test_scanner_detects_common_network_apis():
    for source in (
        "import httpx",
        "from urllib import request",
        "aiohttp.ClientSession()",
        "from asyncio import open_connection",
    ):
        assert find_network_apis(source)
    assert not find_network_apis("from aiohttp import web\nfrom urllib.parse import quote")


@pytest.mark.integration
def test_only_privacy_and_allowlisted_modules_use_network_apis():
    root = Path(gateway.__file__).parent
    network_modules = {
        str(path.relative_to(root)) for path in root.rglob("*.py") if find_network_apis(path.read_text())
    }
    assert {name for name in network_modules if not name.startswith("privacy/")} == set(ALLOWLIST)
