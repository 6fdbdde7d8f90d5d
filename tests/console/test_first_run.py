"""First-run setup, from the printed link to a voice turn, across two network namespaces."""

import re
import subprocess
import sys

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes
from playwright.sync_api import Error, expect

from tests.console.console_client import (
    PASSWORD,
    PHONE_VIEWPORT,
    click_button,
    launch_chromium,
    open_page,
    run_voice_turn,
    trust_certificate,
)
from tests.support import external_processes

pytestmark = pytest.mark.system

PLAINTEXT_SIGN_IN_SCRIPT = """
import httpx, sys
answer = httpx.post(sys.argv[1] + "/console/auth/sign_in", json={"password": sys.argv[2]},
                    headers={"Origin": sys.argv[1], "Host": sys.argv[3]}, trust_env=False)
print(answer.json()["error"]["code"], len(answer.cookies))
"""


@pytest.fixture
def hosts():
    """The hub's namespace, and the command prefix for the phone's."""
    with (
        external_processes.create_namespace("console-hub") as hub,
        external_processes.create_namespace("console-phone") as phone,
    ):
        external_processes.create_veth_pair(hub, phone)
        yield hub, external_processes.build_namespace_command(phone)


def test_setup_link_leads_through_ca_trust_to_voice_turn(hosts, create_hub, tmp_path):
    hub_namespace, phone_wrapper = hosts
    hub = create_hub(server={"host": "0.0.0.0"}, namespace=hub_namespace)
    hub.start(ready=lambda: "fingerprint" in hub.log)
    link, http_origin = re.search(r"((http://10\.77\.0\.1:\d+)/console/#setup=\S+)", hub.log).groups()
    fingerprint = re.search(r"(?:[0-9A-F]{2} ){31}[0-9A-F]{2}", hub.log)[0]
    assert "█▀" in hub.log

    with launch_chromium(tmp_path, wrapper=phone_wrapper) as browser:
        page = open_page(browser, viewport=PHONE_VIEWPORT, user_agent="Mozilla/5.0 (Linux; Android 15)")
        page.goto(link)
        expect(page.locator(".fingerprint")).to_have_text(fingerprint)
        expect(page.locator(".steps")).to_contain_text("CA certificate")
        click_button(page, "iPhone")
        expect(page.locator(".steps")).to_contain_text("Certificate Trust Settings")
        expect(page.locator("input")).to_have_count(0)
        with page.expect_download() as download:
            page.get_by_role("link", name="Download the certificate").click()
        download.value.save_as(certificate := tmp_path / "downloaded.crt")
        with pytest.raises(Error, match="ERR_CERT_AUTHORITY_INVALID"):
            page.goto(page.get_by_role("link", name="Continue").get_attribute("href"))
    downloaded = x509.load_der_x509_certificate(certificate.read_bytes())
    assert downloaded.fingerprint(hashes.SHA256()) == bytes.fromhex(fingerprint)

    trust_certificate(tmp_path, certificate)
    with launch_chromium(tmp_path, wrapper=phone_wrapper) as browser:
        page, http_requests = open_page(browser, viewport=PHONE_VIEWPORT), []
        page.on("request", lambda request: request.url.startswith("http:") and http_requests.append(request))
        page.goto(link)
        page.get_by_label("Your first name").fill("Olivia")
        assert page.url.startswith(f"https://10.77.0.1:{hub.tls_port}/")
        page.get_by_label("Password", exact=True).fill(PASSWORD)
        page.get_by_label("The password again").fill(PASSWORD)
        page.keyboard.press("Enter")
        expect(page.get_by_text("This browser is “Olivia’s computer”")).to_be_visible()
        assert len(run_voice_turn(page)) > 24_000
        expect(page.locator(".bubble.user")).to_contain_text(re.compile("what time is it", re.IGNORECASE))
        expect(page.locator(".bubble.reply")).to_contain_text("It's")

        page.goto(link)
        expect(page.get_by_text("This link has been used")).to_be_visible()
        assert len(page.context.cookies()) == 2 and not page.context.cookies(http_origin)
        assert {request.method for request in http_requests} == {"GET"} and not page.errors
    assert [(person["name"], person["role"]) for person in hub.run_json("person", "list")] == [
        ("Olivia", "owner")
    ]

    for host in (http_origin.removeprefix("http://"), "localhost"):
        command = [
            *phone_wrapper,
            sys.executable,
            "-c",
            PLAINTEXT_SIGN_IN_SCRIPT,
            http_origin,
            PASSWORD,
            host,
        ]
        assert subprocess.check_output(command, text=True).split() == ["tls_required", "0"]
    hub.stop()
