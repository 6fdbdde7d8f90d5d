"""Publishing releases, and offering and halting rollouts, on the hub."""

import json
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from unittest.mock import AsyncMock, Mock

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.core.errors import AdminError, HearthError
from gateway.fleet import certificates
from gateway.fleet.device_registry import DeviceRegistry, Enrollment
from gateway.fleet.updates import release, release_repository
from gateway.fleet.updates.release import Release
from gateway.fleet.updates.release_repository import ReleaseRepository
from gateway.fleet.updates.rollout_policy import (
    IN_PROGRESS_STEPS,
    MAX_CONCURRENT_UPDATES,
    DeviceRolloutState,
    Failure,
    Report,
    Rollout,
    advance_device,
    advance_rollout,
)
from gateway.fleet.updates.rollouts import RolloutManager
from gateway.transports.http.firmware import FirmwareApi
from tests.support.firmware_simulator import FirmwarePublisher, encode_base64

IMAGE = bytes(range(256)) * 4


def build_small_release(hardware, sequence, kind="files"):
    return Release.from_image(kind, hardware, sequence, f"{sequence}.0", IMAGE)


class FakeDevice:
    def __init__(self, publisher):
        self._publisher, device = publisher, publisher.call_operation("add_device", name="wearable")
        self.id, self._headers = device["id"], {"Authorization": f"Bearer {device['token']}"}

    def check_in(self, sequence=1, **fields):
        report = {"hardware": self._publisher.hardware, "version": f"{sequence}.0", "sequence": sequence}
        response = self._publisher.hub.http.post("/v1/firmware", json=report | fields, headers=self._headers)
        return response.json()["update"]

    def download_image(self, **headers):
        return self._publisher.hub.http.get("/v1/firmware/image", headers=self._headers | headers)


@pytest.fixture(scope="module")
def signing_key():
    return release.generate_key()


@pytest.fixture
def publisher(hub, signing_key):
    return FirmwarePublisher(hub, signing_key)


@pytest.fixture
def devices(publisher):
    publisher.publish_release(build_small_release(publisher.hardware, 2))
    clients = [FakeDevice(publisher) for _ in range(MAX_CONCURRENT_UPDATES + 3)]
    assert not any(client.check_in() for client in clients)  # publishing starts no rollout
    return clients


@pytest.mark.integration
def test_canary_updates_first_then_others_in_limited_batches(publisher, devices):
    canary, *others = devices
    publisher.start_rollout(canary=canary.id)
    assert not others[0].check_in() and others[0].download_image().status_code == 404
    assert canary.check_in() and canary.download_image().content == IMAGE
    assert not canary.check_in(2, trial=True) and not others[0].check_in()
    canary.check_in(2)
    assert sum(bool(client.check_in()) for client in others) == MAX_CONCURRENT_UPDATES
    for client in others:
        assert client.check_in() and not client.check_in(2)
    [rollout] = publisher.get_status_rows("rollouts")
    assert (rollout["state"], rollout["updated"], rollout["left"]) == ("done", len(devices), 0)
    assert FakeDevice(publisher).check_in()  # a device that was offline
    assert any(canary.check_in(0) for _ in range(2))  # a reflashed device


@pytest.mark.integration
def test_up_to_date_device_does_not_count_as_canary(publisher, devices):
    publisher.start_rollout()
    assert not devices[0].check_in(2) and not devices[0].check_in(2)
    assert devices[1].check_in() and not devices[2].check_in()


@pytest.mark.integration
def test_failure_halts_rollout_until_restarted(publisher, devices):
    publisher.start_rollout()
    devices[0].check_in()
    devices[0].check_in(2)
    failed = {"rollout": devices[1].check_in()["rollout"], "reason": "it hung"}
    assert devices[2].check_in() and not devices[1].check_in(failed=failed)
    assert (
        not devices[2].check_in()
        and devices[2].download_image().status_code == 404
        and not devices[3].check_in()
    )
    assert publisher.get_status_rows("rollouts")[0]["reason"] == f"{devices[1].id} failed: it hung"
    publisher.start_rollout()
    assert devices[1].check_in(failed=failed) and not devices[2].check_in()


@pytest.mark.integration
def test_confirmation_timeout_halts_rollout(publisher, devices):
    publisher.start_rollout(timeout_seconds=60)
    assert devices[0].check_in()
    publisher.hub.advance_time(61)
    assert publisher.get_status_rows("rollouts")[0]["state"] == "halted"
    assert (
        "did not confirm" in publisher.get_status_rows("devices")[0]["reason"] and not devices[1].check_in()
    )


@pytest.mark.integration
def test_rollout_skips_revoked_device_and_can_be_halted(publisher, devices):
    publisher.start_rollout()
    assert devices[0].check_in()
    publisher.call_operation("revoke_device", name=devices[0].id)
    assert devices[1].check_in()
    publisher.call_operation("halt_rollout", hardware=publisher.hardware)
    assert not devices[1].check_in()


@pytest.mark.integration
def test_rollout_halts_when_canary_is_revoked(publisher, devices):
    publisher.start_rollout(canary=devices[0].id)
    publisher.call_operation("revoke_device", name=devices[0].id)
    assert not devices[1].check_in()
    assert f"canary {devices[0].id} was revoked" in publisher.get_status_rows("rollouts")[0]["reason"]


@pytest.mark.integration
def test_downgrade_rollout_is_rejected(publisher):
    for sequence in (2, 3):
        publisher.publish_release(build_small_release(publisher.hardware, sequence))
    FakeDevice(publisher).check_in(3)
    with pytest.raises(AdminError, match="reject downgrades"):
        publisher.start_rollout(version="2.0")
    outdated = FakeDevice(publisher)
    outdated.check_in(1)
    publisher.start_rollout(version="2.0")
    assert outdated.check_in(1)


@pytest.mark.integration
def test_third_party_image_cannot_replace_wearable_rollout(publisher, devices):
    publisher.start_rollout()
    publisher.publish_release(build_small_release(publisher.hardware, 3, "image"))
    with pytest.raises(AdminError, match="firmware directory"):
        publisher.start_rollout()
    assert devices[0].check_in()


@pytest.mark.unit
async def test_hub_with_unset_clock_reports_time_within_certificate_validity(open_store, monkeypatch):
    not_before = datetime.now(UTC) + timedelta(days=20_000)
    monkeypatch.setattr(certificates, "CA_NOT_BEFORE", not_before)
    async with open_store() as container:
        registry = await container.resolve_instance(DeviceRegistry)
        device = await registry.enroll_device(Enrollment("wearable"))
        request = Mock(device=device, http=Mock(content_length=0))
        request.http.content.readany = AsyncMock(side_effect=[b'{"hardware": "board", "version": "1"}', b""])
        response = await (await container.resolve_instance(FirmwareApi)).check_in(request)
    assert json.loads(response.text)["time"] > not_before.timestamp()


@pytest.mark.integration
def test_download_supports_range_requests(publisher, devices):
    publisher.start_rollout()
    devices[0].check_in()
    partial = devices[0].download_image(Range="bytes=1000-")
    assert (partial.status_code, partial.content) == (206, IMAGE[1000:])
    assert partial.headers["Content-Range"] == "bytes 1000-1023/1024"
    assert devices[0].download_image(Range="bytes=1024-").status_code == 416
    assert devices[0].download_image(Range="lines=1").status_code == 400
    assert publisher.hub.http.get("/v1/firmware/image").status_code == 401


@pytest.mark.integration
def test_publish_accepts_only_intact_signed_newer_releases(publisher):
    valid = build_small_release(publisher.hardware, 5).with_signature(publisher.key)
    publisher.publish_release(valid)
    publisher.publish_release(valid)  # idempotent
    for file, expected_error in (
        (build_small_release(publisher.hardware, 6), "not signed"),
        (
            build_small_release(publisher.hardware, 6).with_signature(release.generate_key()),
            "No key that the hub trusts",
        ),
        (replace(valid, image=IMAGE[:-1] + b"x"), "damaged"),
        (
            replace(valid, manifest_bytes=valid.manifest_bytes.replace(b":5,", b":9,")),
            "No key that the hub trusts",
        ),
        (build_small_release(publisher.hardware, 4).with_signature(publisher.key), "higher --sequence"),
        (IMAGE, "not a release"),
    ):
        with pytest.raises(AdminError, match=expected_error):
            publisher.call_operation("publish_firmware", file=encode_base64(file))
    publisher.start_rollout()
    for sequence in range(6, 8 + release_repository.MAX_RETAINED_RELEASES):
        publisher.publish_release(build_small_release(publisher.hardware, sequence))
    assert [item["sequence"] for item in publisher.get_status_rows("releases")] == [12, 11, 10, 9, 8, 5]


@pytest.mark.unit
async def test_image_rollout_confirms_by_version_and_survives_restart(open_store, signing_key):
    old, new = Report(hardware="box", version="1.0"), Report(hardware="box", version="2.0")
    signed = build_small_release("box", 2, "image").with_signature(signing_key)
    async with open_store() as container:
        registry = await container.resolve_instance(DeviceRegistry)
        first, second, third = [(await registry.enroll_device(Enrollment(name))).id for name in "abc"]
        releases = await container.resolve_instance(ReleaseRepository)
        fingerprint = await releases.trust_key(release.serialize_public_key(signing_key.public_key()))
        rollouts = await container.resolve_instance(RolloutManager)
        await rollouts.start_rollout(await releases.publish_release(bytes(signed)), None, 900)
        assert await rollouts.check_in(first, old) and await rollouts.check_in(first, old)
        assert await rollouts.download_image(first) == IMAGE
    async with open_store() as container:
        releases = await container.resolve_instance(ReleaseRepository)
        rollouts = await container.resolve_instance(RolloutManager)
        assert not await rollouts.check_in(second, old) and not await rollouts.check_in(first, new)
        assert await rollouts.check_in(second, old) and await rollouts.download_image(second)
        assert not await rollouts.check_in(second, old) and not await rollouts.check_in(third, old)
        [rollout] = (await rollouts.describe_status())["rollouts"]
        assert "checked in with version 1.0" in rollout["reason"]

        await rollouts.start_rollout((await releases.list_manifests())[0], None, 900)
        assert await rollouts.check_in(second, old)
        await rollouts.distrust_key(fingerprint)
        with pytest.raises(HearthError):
            await rollouts.download_image(second)
        assert not await releases.list_manifests()


@given(
    st.lists(st.tuples(st.integers(0, 8), st.integers(1, 2), st.booleans(), st.integers(0, 9)), max_size=80)
)
@pytest.mark.unit
def test_policy_invariants_hold_for_any_report_sequence(reports):
    manifest, devices = build_small_release("board", 2).manifest, {}
    rollout = Rollout("r", "board", 2, None, 900)
    for device, sequence, trial, roll in reports:
        failed = None if roll else Failure(rollout="r", reason="it hung")
        report = Report(hardware="board", version="v", sequence=sequence, trial=trial, failed=failed)
        previous = replace(
            devices.get(device, DeviceRolloutState(str(device), "board", "v", 1)), sequence=sequence
        )
        devices[device] = current = advance_device(previous, report, rollout, manifest, devices.values())
        assert not (rollout.halt_reason and previous.step == "waiting" != current.step)
        assert current.step != "confirmed" or previous.step == "confirmed" or (sequence == 2 and not trial)
        rollout = advance_rollout(rollout, current)
        assert sum(item.step in IN_PROGRESS_STEPS for item in devices.values()) <= (
            MAX_CONCURRENT_UPDATES if rollout.canary_passed else 1
        )
        assert bool(rollout.halt_reason) == any(item.step == "failed" for item in devices.values())
