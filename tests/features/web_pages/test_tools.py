"""Tests page fetching and notes. DNS is faked, and only the test's own server is contacted."""

import socket
from datetime import datetime
from types import SimpleNamespace

import aiohttp.connector
import pytest
from yarl import URL

from gateway.core.data_labels import DataLabels
from gateway.features.web_pages.intents import WebPageMatcher
from gateway.features.web_pages.settings import WebPageSettings
from gateway.features.web_pages.tools import WebPageTools
from gateway.fleet.device_registry import Caller, Device
from gateway.privacy import ssrf_guard
from gateway.privacy.egress import EgressContext
from gateway.privacy.service_http_client import ServiceError, ServiceHttpClient
from gateway.privacy.ssrf_guard import NonPublicAddressError, PublicResolver, validate_public_url
from gateway.tools.tool import ToolContext
from tests.support.text_interpreter import TemplateInterpreter

EGRESS_CONTEXT = EgressContext("t", "c", "o", "test")
PRIVATE_ADDRESSES = [
    "127.0.0.1",
    "10.1.2.3",
    "172.16.0.1",
    "192.168.1.1",
    "169.254.1.1",
    "100.64.0.1",
    "0.0.0.0",
    "224.0.0.1",
    "::1",
    "::",
    "fe80::1",
    "fd00::1",
    "fec0::1",
    "::ffff:10.0.0.1",
    "64:ff9b::a00:1",
    "2002:a00:1::",
    "::a00:1",
]


class FakeResolver:
    def __init__(self, **names):
        self.names = names

    async def resolve(self, host, port=0, family=socket.AF_INET):
        common = {"hostname": host, "port": port, "family": socket.AF_INET, "proto": 0, "flags": 0}
        return [common | {"host": address} for address in self.names[host.partition(".")[0]]]

    async def close(self):
        pass


@pytest.fixture
def http_client(fake_services, monkeypatch):
    """A client for which site.test is public and resolves to the fake server. Other connections fail."""
    is_public, connect = ssrf_guard.is_public_address, aiohttp.connector.aiohappyeyeballs.start_connection

    async def connect_to_fake_server(addr_infos, **options):
        assert [info[4][:2] for info in addr_infos] == [("127.0.0.1", fake_services.port)]
        return await connect(addr_infos, **options)

    async def record_request(context, url, payload):
        client.logged_urls.append(url)

    monkeypatch.setattr(aiohttp.connector.aiohappyeyeballs, "start_connection", connect_to_fake_server)
    monkeypatch.setattr(
        ssrf_guard, "is_public_address", lambda address: address == "127.0.0.1" or is_public(address)
    )
    client = ServiceHttpClient(
        SimpleNamespace(log_unredacted_request=record_request),
        lambda: FakeResolver(site=["127.0.0.1"], inner=["10.0.0.7"]),
    )
    client.site, client.logged_urls = f"http://site.test:{fake_services.port}", []
    return client


@pytest.mark.unit
@pytest.mark.parametrize("address", PRIVATE_ADDRESSES)
async def test_private_address_is_rejected_as_literal_and_after_dns(address):
    with pytest.raises(NonPublicAddressError):
        validate_public_url(URL.build(scheme="http", host=address))
    with pytest.raises(NonPublicAddressError):
        await PublicResolver(FakeResolver(mixed=["93.184.215.14", address])).resolve("mixed.test")


@pytest.mark.unit
async def test_public_address_is_accepted():
    assert await PublicResolver(FakeResolver(a=["93.184.215.14", "2606:2800:21f::1"])).resolve("a.test")


@pytest.mark.unit
@pytest.mark.parametrize(
    "url", ["file:///etc/hosts", "http://2130706433/", "http://127.1/", "http://a:b@site.test/"]
)
def test_unsafe_url_forms_are_rejected(url):
    with pytest.raises(NonPublicAddressError):
        validate_public_url(URL(url))


@pytest.mark.integration
@pytest.mark.parametrize("location", ["http://inner.test/", "http://10.0.0.7/", "ftp://site.test/"])
async def test_redirect_to_a_private_address_is_not_followed(http_client, fake_services, location):
    with pytest.raises(NonPublicAddressError):
        await http_client.get_public(EGRESS_CONTEXT, f"{http_client.site}/redirect?to={location}")
    assert len(fake_services.requests) == 1


@pytest.mark.integration
@pytest.mark.parametrize(
    ("path", "cause"), [("/huge", "larger than 4 MiB"), ("/redirect", "more than 5 times")]
)
async def test_size_and_redirect_limits_are_enforced(http_client, path, cause):
    with pytest.raises(ServiceError, match=cause):
        await http_client.get_public(EGRESS_CONTEXT, http_client.site + path)


@pytest.mark.system
async def test_page_is_saved_as_untrusted_markdown_note(http_client):
    notes = []

    async def add(note, embedding):
        notes.append(note)

    async def embed_text(text):
        return None

    tools = {
        tool.name: tool
        for tool in WebPageTools(http_client, SimpleNamespace(add=add, embed_text=embed_text)).build_tools()
    }
    context = ToolContext("t", Caller(Device("d", "d"), None, "en"), DataLabels("household"))
    assert (await tools["keep_page"].run({}, context)).status == "error"
    await tools["read_page"].run({"url": f"{http_client.site}/redirect?to=/article"}, context)
    assert (await tools["keep_page"].run({}, context)).message == "I saved Rye bread in your notes."
    (note,) = notes
    assert note.labels.untrusted and note.text.startswith(
        f"# Rye bread\n\n<{http_client.site}/article>\n\nFeed"
    )
    assert (
        "**warm**" in note.text
        and "## Baking" in note.text
        and "crème" in note.text
        and "Shop" not in note.text
    )
    assert http_client.logged_urls == [
        f"{http_client.site}/redirect?to=/article",
        f"{http_client.site}/article",
    ]


@pytest.mark.unit
@pytest.mark.parametrize(
    "text",
    [
        "Save https://example.org/A?b=c as a note.",
        "please save this page: https://example.org/A?b=c",
        "保存网页https://example.org/A?b=c",
    ],
)
def test_request_to_save_url_parses_as_command(text):
    parser = TemplateInterpreter(WebPageMatcher(WebPageSettings()))
    assert parser.parse_command(text, datetime.now()).arguments == {"url": "https://example.org/A?b=c"}
    assert parser.parse_command(f"don't {text}", datetime.now()) is None


@pytest.mark.integration
def test_daemon_rejects_private_url_without_confirmation(hub, device, fake_services):
    assert (
        hub.get_reply(device, f"save http://localhost:{fake_services.port}/article")
        == "I only fetch pages from the public web."
    )
    assert fake_services.get_requests("/article") == []


@pytest.mark.integration
def test_notes_are_gathered_and_exported(hub, call_tool, tmp_path):
    device = hub.add_device("--person", "Wren")
    for text in ("../the boiler was serviced", "明天买牛奶"):
        call_tool(device, "save_note", text=text)
    gathered = call_tool(device, "gather_notes", days=1)
    assert "boiler" in gathered and "牛奶" in gathered
    hub.run("notes", "export", tmp_path / "out", "--person", "Wren")
    (boiler,) = (tmp_path / "out").glob("*-the-boiler-was-serviced-*.md")
    assert (
        boiler.read_text().endswith("---\n\n../the boiler was serviced\n")
        and boiler.stat().st_mode & 0o77 == 0
    )
    boiler.write_text("edited")
    assert "were not overwritten" in hub.run("notes", "export", tmp_path / "out", "--person", "Wren").stdout
    assert boiler.read_text() == "edited" and len(list((tmp_path / "out").iterdir())) == 2
