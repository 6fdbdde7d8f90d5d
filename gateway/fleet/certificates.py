"""The hub's private CA, and the TLS server certificate that it issues at each start."""

import asyncio
import errno
import ipaddress
import secrets
import ssl
import threading
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID

from gateway.core import lan
from gateway.core.errors import AdminError
from gateway.core.paths import DataPaths, write_private_file
from gateway.fleet import pairing_codes

HUB_HOSTNAME = "hearth.local"  # devices verify this name, so an address change does not affect them
SERVER_VALIDITY_DAYS = 800  # Apple devices reject more than 825
# Fixed dates, because a Raspberry Pi may create the CA before its clock is set.
CA_NOT_BEFORE, CA_NOT_AFTER = datetime(2020, 1, 1, tzinfo=UTC), datetime(2099, 1, 1, tzinfo=UTC)
CLOCK_SKEW_MARGIN = timedelta(days=2)  # certificates are backdated for clients with slow clocks
POLL_INTERVAL_SECONDS = 2  # for address changes and clock jumps
VPN_NETWORK = ipaddress.ip_network("100.64.0.0/10")  # shared address space, which VPNs use
PEM = serialization.Encoding.PEM

_write_lock = threading.Lock()


def create_server_context() -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.minimum_version = ssl.TLSVersion.TLSv1_2  # the highest version that MicroPython supports
    return context


def get_certificate_time() -> datetime:
    """Return the current time, clamped to the CA's validity period in case the clock is unset."""
    return max(datetime.now(UTC), CA_NOT_BEFORE + CLOCK_SKEW_MARGIN)


def get_fallback_hostname(hub_id: str) -> str:
    """Return the mDNS name to use if another host has `HUB_HOSTNAME`."""
    return f"hearth-{hub_id[:8]}.local"


def list_hostnames(ca: x509.Certificate) -> list[str]:
    hub_id = pairing_codes.get_hub_id(ca.fingerprint(hashes.SHA256()))
    return list(dict.fromkeys([HUB_HOSTNAME, get_fallback_hostname(hub_id), *lan.get_local_hostnames()]))


def renew_certificate(paths: DataPaths, context: ssl.SSLContext) -> None:
    """Issue a certificate for the current hostnames and addresses, and load it into `context`."""
    try:
        path = _issue_server_certificate(paths)
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT) or not (path := _get_server_path(paths)).exists():
            raise
        # The disk is full: use the previous certificate until `run_renewal_loop` can write one.
    context.load_cert_chain(path)


def _get_server_path(paths: DataPaths) -> Path:
    return paths.root / "tls" / "server.pem"


async def run_renewal_loop(paths: DataPaths, context: ssl.SSLContext) -> None:
    """Renew the certificate whenever a hostname, an address or the date changes."""
    signed_state = None
    while True:
        state = set(lan.list_interfaces()), lan.get_local_hostnames(), get_certificate_time().date()
        if state != signed_state:
            with suppress(OSError):  # on a full disk, the next iteration retries
                # Load on the event loop, so that no handshake sees a mismatched certificate and key.
                context.load_cert_chain(await asyncio.to_thread(_issue_server_certificate, paths))
                signed_state = state
        await asyncio.sleep(POLL_INTERVAL_SECONDS)


def _issue_server_certificate(paths: DataPaths) -> Path:
    ca_key, ca = _load_or_create_ca(paths)
    key, start = ec.generate_private_key(ec.SECP256R1()), get_certificate_time() - CLOCK_SKEW_MARGIN
    issuer_key_id = x509.AuthorityKeyIdentifier.from_issuer_public_key(ca_key.public_key())
    certificate = (
        _create_builder(HUB_HOSTNAME, key, start, start + timedelta(days=SERVER_VALIDITY_DAYS))
        .issuer_name(ca.subject)
        .add_extension(x509.SubjectAlternativeName(_get_subject_names(ca)), critical=False)
        .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
        .add_extension(issuer_key_id, critical=False)
        .sign(ca_key, hashes.SHA256())
    )
    path = _get_server_path(paths)
    with _write_lock:
        write_private_file(path, _serialize_key(key) + certificate.public_bytes(PEM))
    return path


def _get_subject_names(ca: x509.Certificate) -> list[x509.GeneralName]:
    """Omit addresses outside the CA's name constraints: one would invalidate the whole certificate."""
    permitted = ca.extensions.get_extension_for_class(x509.NameConstraints).value.permitted_subtrees or []
    networks = [ipaddress.ip_network(name.value) for name in permitted if isinstance(name, x509.IPAddress)]
    addresses = [ipaddress.ip_address("127.0.0.1"), *(interface.ip for interface in lan.list_interfaces())]
    addresses = [ip for ip in addresses if not networks or any(ip in network for network in networks)]
    return [*map(x509.DNSName, list_hostnames(ca)), *map(x509.IPAddress, dict.fromkeys(addresses))]


def _build_name_constraints() -> x509.NameConstraints:
    """Restrict the CA to local names and addresses, so that it cannot be used for public sites."""
    public = [item.network for item in lan.list_interfaces() if not lan.is_lan_address(str(item.ip), [])]
    networks = dict.fromkeys([*lan.PRIVATE_NETWORKS, VPN_NETWORK, *public])
    return x509.NameConstraints(
        [x509.DNSName("local"), x509.DNSName("localhost"), *map(x509.IPAddress, networks)], None
    )


def load_ca_certificate(paths: DataPaths) -> x509.Certificate:
    return x509.load_pem_x509_certificate(paths.ca_file.read_bytes())


def format_fingerprint(certificate: x509.Certificate) -> str:
    """Format the SHA-256 fingerprint as mobile operating systems display it."""
    return certificate.fingerprint(hashes.SHA256()).hex(" ").upper()


def get_ca_der(paths: DataPaths) -> bytes:
    """Return the CA certificate in the encoding that devices pin."""
    return _load_or_create_ca(paths)[1].public_bytes(serialization.Encoding.DER)


def _create_ca() -> bytes:
    """Return the private key and the certificate, in PEM."""
    key = ec.generate_private_key(ec.SECP256R1())
    usage = x509.KeyUsage(False, False, False, False, False, True, True, False, False)  # cert and CRL signing
    name = f"Hearth CA {secrets.token_hex(3)}"  # distinguishes the CAs of two hubs in one browser
    certificate = (
        _create_builder(name, key, CA_NOT_BEFORE, CA_NOT_AFTER)
        .issuer_name(x509.Name.from_rfc4514_string(f"CN={name}"))
        .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
        .add_extension(usage, critical=True)
        .add_extension(_build_name_constraints(), critical=False)  # mbedTLS rejects it if critical
        .sign(key, hashes.SHA256())
    )
    return _serialize_key(key) + certificate.public_bytes(PEM)


def _load_or_create_ca(paths: DataPaths) -> tuple[ec.EllipticCurvePrivateKey, x509.Certificate]:
    path = paths.root / "tls" / "authority.pem"
    if not path.exists():
        write_private_file(path, _create_ca())
    pem = path.read_bytes()
    try:
        key, certificate = serialization.load_pem_private_key(pem, None), x509.load_pem_x509_certificate(pem)
    except ValueError:
        raise AdminError(f"{path} is damaged. Restore it, or delete it and pair all devices again.") from None
    assert isinstance(key, ec.EllipticCurvePrivateKey)
    if not paths.ca_file.exists() or paths.ca_file.read_bytes() != certificate.public_bytes(PEM):
        paths.ca_file.write_bytes(certificate.public_bytes(PEM))
    return key, certificate


def _create_builder(
    name: str, key: ec.EllipticCurvePrivateKey, start: datetime, end: datetime
) -> x509.CertificateBuilder:
    return x509.CertificateBuilder(
        subject_name=x509.Name.from_rfc4514_string(f"CN={name}"),
        public_key=key.public_key(),
        serial_number=x509.random_serial_number(),
        not_valid_before=start,
        not_valid_after=end,
    ).add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)


def _serialize_key(key: ec.EllipticCurvePrivateKey) -> bytes:
    return key.private_bytes(PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
