"""Wrong, expired and reused pairing codes, and attempt limits, with a real store and virtual time."""

import asyncio
import secrets
from contextlib import suppress

import pytest

from gateway.core.errors import AdminError, HearthError
from gateway.fleet import pairing, pairing_codes
from gateway.fleet.device_registry import DeviceRegistry, Enrollment
from gateway.fleet.pairing import PairingRequest, PairingWindow

pytestmark = pytest.mark.unit

CA_FINGERPRINT, ENROLLMENT, REQUEST = (
    b"\1" * 32,
    Enrollment("watch", "Anna", "hall"),
    PairingRequest("10.0.0.9"),
)


@pytest.fixture
async def registry(open_store):
    async with open_store() as container:
        yield await container.resolve_instance(DeviceRegistry)


@pytest.fixture
def window(registry, clock):
    window = PairingWindow(registry, registry.presence, CA_FINGERPRINT, clock)
    window.open()
    return window


def start_attempt(window, request=REQUEST):
    nonce = secrets.token_bytes(32)
    ticket, hub_nonce = window.accept_commitment(
        request, pairing_codes.compute_commitment(CA_FINGERPRINT, nonce)
    )
    window.verify_nonce(ticket, nonce)
    return ticket, pairing_codes.compute_short_code(CA_FINGERPRINT, nonce, hub_nonce), nonce


def get_wrong_code(code):
    return f"{(int(code) + 1) % 10**6:06}"


def extract_secret(invitation):
    return bytes.fromhex(invitation.replace("-", ""))[pairing_codes.HUB_ID_BYTES :]


def raises_code(code):
    return pytest.raises(HearthError, check=lambda error: error.code == code)


async def ignore_device(device):
    pass


async def test_code_enrolls_only_its_device_once(window, registry):
    (ticket, code, nonce), (bystander, _, _) = start_attempt(window), start_attempt(window)
    results = await asyncio.gather(
        window.confirm_code(code, ENROLLMENT), window.confirm_code(code, ENROLLMENT), return_exceptions=True
    )
    assert isinstance(results[1], AdminError)
    window.verify_nonce(ticket, nonce)  # a repeated reveal does not restore the code
    with pytest.raises(AdminError, match="No waiting device"):
        await window.confirm_code(code, ENROLLMENT)
    assert registry.active_devices == [window.get_attempt(ticket).grant.device]
    assert window.get_attempt(bystander).grant is None


@pytest.mark.parametrize("form", ["{} {}", " {}-{}\n", "{}\u00a0{}", "full-width"])
async def test_code_accepts_separators_and_full_width_digits(window, form):
    code = start_attempt(window)[1]
    wide = "".join(chr(ord(digit) + 0xFEE0) for digit in code)
    assert await window.confirm_code(
        wide if form == "full-width" else form.format(code[:3], code[3:]), ENROLLMENT
    )


async def test_five_wrong_codes_close_window(window, registry):
    code = start_attempt(window)[1]
    for expected_error in ["No waiting device"] * (pairing.MAX_WRONG_CODES - 1) + ["pairing has closed"]:
        with pytest.raises(AdminError, match=expected_error):
            await window.confirm_code(get_wrong_code(code), ENROLLMENT)
    window.open()
    with pytest.raises(AdminError, match="No waiting device"):
        await window.confirm_code(code, ENROLLMENT)
    assert not registry.devices and not registry.people


@pytest.mark.parametrize("end", ["time", "owner"])
async def test_codes_and_invitations_expire_with_window(window, registry, end):
    (ticket, code, _), invitation = start_attempt(window), window.create_invitation(ENROLLMENT)
    assigned_code = window.assign_code("mac", REQUEST, ignore_device).code
    if end == "time":
        await asyncio.sleep(pairing_codes.DEFAULT_WINDOW_SECONDS)
    else:
        window.close()
    with pytest.raises(AdminError, match="expired"):
        await window.confirm_code(code, ENROLLMENT)
    for attempt in (lambda: start_attempt(window), lambda: window.assign_code("mac", REQUEST, ignore_device)):
        with raises_code("pairing_closed"):
            attempt()
    window.open()
    for old in (code, assigned_code):
        with pytest.raises(AdminError, match="No waiting device"):
            await window.confirm_code(old, ENROLLMENT)
    with raises_code("pairing_closed"):
        window.get_attempt(ticket)
    with raises_code("bad_code"):
        await window.redeem_invitation(REQUEST, extract_secret(invitation), b"n")
    assert not registry.devices


async def test_grant_outlives_window_until_its_ttl(window):
    ticket, code, _ = start_attempt(window)
    await window.confirm_code(code, ENROLLMENT)
    window.close()
    assert window.get_attempt(ticket).grant
    await asyncio.sleep(pairing.GRANT_TTL_SECONDS)
    with raises_code("pairing_closed"):
        window.get_attempt(ticket)


async def test_invitation_enrolls_one_device_idempotently(window, registry):
    secret, expired_secret = (
        extract_secret(window.create_invitation(ENROLLMENT)),
        extract_secret(window.create_invitation(ENROLLMENT, 5)),
    )
    await asyncio.sleep(5)
    first = await window.redeem_invitation(REQUEST, secret, b"one")
    assert await window.redeem_invitation(REQUEST, secret, b"one") is first
    for attempt in ((secret, b"two"), (bytes(6), b"one"), (expired_secret, b"one")):
        with raises_code("bad_code"):
            await window.redeem_invitation(REQUEST, *attempt)
    assert registry.active_devices == [first.grant.device]


async def test_all_attempt_kinds_share_one_limit(window):
    code, secret = start_attempt(window)[1], extract_secret(window.create_invitation(ENROLLMENT))
    counted = [REQUEST.address]
    for number in range(300):
        host = PairingRequest(f"10.0.1.{number // 30}")
        with suppress(HearthError):
            before = window.attempts_left
            if number % 3 == 0:
                window.accept_commitment(host, bytes(32))  # never revealed
            elif number % 3 == 1:
                window.assign_code(str(number), host, ignore_device)
            else:
                await window.redeem_invitation(host, bytes(6), b"n")
        counted += [host.address] * (before - window.attempts_left)
    assert (
        len(counted) == pairing.MAX_ATTEMPTS
        and max(map(counted.count, counted)) == pairing.MAX_ATTEMPTS_PER_ADDRESS
    )
    with raises_code("too_many_attempts"):
        await window.redeem_invitation(PairingRequest("10.0.2.1"), secret, b"n")
    assert await window.confirm_code(code, ENROLLMENT)  # a pending device can still be confirmed


async def test_nonce_that_differs_from_commitment_is_rejected(window):
    ticket, _ = window.accept_commitment(REQUEST, pairing_codes.compute_commitment(CA_FINGERPRINT, b"a" * 32))
    with raises_code("bad_code"):
        window.verify_nonce(ticket, b"b" * 32)
    with raises_code("pairing_closed"):
        window.verify_nonce(ticket, b"a" * 32)


async def test_assigned_code_is_stable_and_failed_enrollment_is_rolled_back(window, registry):
    enrolled = []

    async def fail_first_enrollment(device):
        enrolled.append(device)
        if len(enrolled) == 1:
            raise AdminError("The disk is full.")

    code = window.assign_code("mac", REQUEST, fail_first_enrollment).code
    assert {window.assign_code("mac", REQUEST, fail_first_enrollment).code for _ in range(50)} == {code}
    with pytest.raises(AdminError, match="disk"):
        await window.confirm_code(code, ENROLLMENT)
    grant = await window.confirm_code(code, ENROLLMENT)
    assert registry.active_devices == enrolled[1:] and grant.device.plain and grant.key is None


async def test_concurrent_rename_does_not_undo_revocation(registry):
    device = await registry.enroll_device(ENROLLMENT)
    await asyncio.gather(
        registry.update_device(device.id, revoked=True), registry.update_device(device.id, name="other")
    )
    assert registry.devices[device.id].revoked
