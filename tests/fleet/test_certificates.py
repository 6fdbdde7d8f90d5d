"""The server certificate, verified with Web PKI rules."""

import asyncio
import ipaddress
from datetime import UTC, datetime, timedelta

import pytest
from cryptography import x509
from cryptography.x509.verification import PolicyBuilder, Store, VerificationError

from gateway.core import lan
from gateway.core.paths import DataPaths
from gateway.fleet import certificates

pytestmark = pytest.mark.unit


def is_valid_for(paths, name, verification_time=None):
    leaf = x509.load_pem_x509_certificate((paths.root / "tls" / "server.pem").read_bytes())
    policy = PolicyBuilder().store(Store([x509.load_pem_x509_certificate(paths.ca_file.read_bytes())]))
    subject = x509.IPAddress(ipaddress.ip_address(name)) if name[0].isdigit() else x509.DNSName(name)
    try:
        return bool(
            policy.time(verification_time or datetime.now(UTC))
            .build_server_verifier(subject)
            .verify(leaf, [])
        )
    except VerificationError:
        return False


@pytest.fixture
def interfaces(monkeypatch):
    interfaces = [ipaddress.ip_interface("192.168.1.5/24")]
    monkeypatch.setattr(lan, "list_interfaces", lambda: list(interfaces))
    return interfaces


@pytest.fixture
def paths(tmp_path, interfaces):
    certificates.renew_certificate(
        paths := DataPaths(tmp_path, tmp_path), certificates.create_server_context()
    )
    return paths


def test_name_constraints_exclude_public_names(paths, monkeypatch):
    assert all(
        is_valid_for(paths, name) for name in ("hearth.local", "localhost", "127.0.0.1", "192.168.1.5")
    )
    for name in (x509.DNSName("example.org"), x509.IPAddress(ipaddress.ip_address("203.0.113.7"))):
        monkeypatch.setattr(certificates, "_get_subject_names", lambda _, name=name: [name])
        certificates.renew_certificate(paths, certificates.create_server_context())
        assert not is_valid_for(paths, str(name.value))


def test_legacy_ca_without_ip_constraints_is_kept(tmp_path, interfaces, monkeypatch):
    """Earlier versions created such a CA, and existing devices and browsers trust it."""
    paths, names = DataPaths(tmp_path, tmp_path), [x509.DNSName("local"), x509.DNSName("localhost")]
    with monkeypatch.context() as patch:
        patch.setattr(certificates, "_build_name_constraints", lambda: x509.NameConstraints(names, None))
        pinned = certificates.get_ca_der(paths)
    certificates.renew_certificate(paths, certificates.create_server_context())
    assert certificates.get_ca_der(paths) == pinned
    assert all(is_valid_for(paths, name) for name in ("hearth.local", "127.0.0.1", "192.168.1.5"))


async def test_certificate_is_renewed_on_address_change_and_clock_jump(paths, interfaces, monkeypatch):
    context = certificates.create_server_context()
    renewal_task = asyncio.create_task(certificates.run_renewal_loop(paths, context))
    # The CA's name constraints exclude the second address.
    interfaces[:] = map(ipaddress.ip_interface, ("10.1.2.3/8", "2001:db8::5/64"))
    await asyncio.sleep(2 * certificates.POLL_INTERVAL_SECONDS)
    assert is_valid_for(paths, "10.1.2.3") and not is_valid_for(paths, "192.168.1.5")

    later = datetime.now(UTC) + timedelta(days=2000)
    monkeypatch.setattr(certificates, "get_certificate_time", lambda: later)
    await asyncio.sleep(2 * certificates.POLL_INTERVAL_SECONDS)
    assert is_valid_for(paths, "hearth.local", later)
    renewal_task.cancel()
