"""Runs one rollout per hardware class. Transports call `check_in` and `download_image`."""

import asyncio
import logging
import secrets
from dataclasses import astuple, dataclass, replace
from typing import Self

from gateway.core.clock import SYSTEM_CLOCK, Clock
from gateway.core.declarations import Json
from gateway.core.errors import AdminError, ErrorCode, HearthError
from gateway.fleet.device_registry import DeviceRegistry
from gateway.fleet.presence import PresenceTracker
from gateway.fleet.updates import rollout_policy
from gateway.fleet.updates.release import Manifest, Release
from gateway.fleet.updates.release_repository import ReleaseRepository
from gateway.fleet.updates.rollout_policy import IN_PROGRESS_STEPS, DeviceRolloutState, Report, Rollout
from gateway.store.database import Connection, Store

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class UpdateOffer:
    rollout_id: str
    release: Release  # with an empty `image`


class RolloutManager:
    def __init__(
        self, store: Store, devices: DeviceRegistry, presence: PresenceTracker, clock: Clock = SYSTEM_CLOCK
    ) -> None:
        self._store, self._devices, self._presence, self._clock = store, devices, presence, clock
        self._releases = ReleaseRepository(store)
        self._rollouts: dict[str, Rollout] = {}  # by hardware class
        self._states: dict[str, DeviceRolloutState] = {}  # by device id
        # Monotonic and in memory, so that hub downtime or a clock jump causes no confirmation timeout.
        self._offered_at: dict[str, float] = {}
        self._images: dict[str, bytes] = {}  # by rollout id; cached while any device is downloading
        self._lock = asyncio.Lock()

    @classmethod
    async def create_instance(
        cls, store: Store, devices: DeviceRegistry, presence: PresenceTracker, clock: Clock
    ) -> Self:
        return await cls(store, devices, presence, clock).load()

    async def load(self) -> Self:
        rollouts = await self._store.fetch_rows("SELECT * FROM firmware_rollouts")
        self._rollouts = {row["hardware"]: Rollout(*row) for row in rollouts}
        states = await self._store.fetch_rows("SELECT * FROM firmware_devices")
        self._states = {row["device"]: DeviceRolloutState(*row) for row in states}
        self._offered_at = dict.fromkeys(self._states, self._clock.get_monotonic()) | self._offered_at
        return self

    async def check_in(self, device_id: str, report: Report) -> UpdateOffer | None:
        """Record a device's report, and return the update that it should install, if any."""
        self._presence.update_status(device_id, version=report.version, hardware=report.hardware)
        async with self._lock:
            await self._detect_failures()
            state = self._states.get(device_id) or DeviceRolloutState(device_id, "", "", None)
            state = replace(state, hardware=report.hardware, version=report.version, sequence=report.sequence)
            if not (rollout := self._rollouts.get(report.hardware)):
                await self._save_state(state)
                return None
            release = await self._releases.get_release(rollout.hardware, rollout.sequence)
            participants = self._list_participants(rollout)
            state = rollout_policy.advance_device(state, report, rollout, release.manifest, participants)
            await self._save_state(state)
            return UpdateOffer(rollout.id, release) if self._get_offered_rollout(device_id) else None

    async def download_image(self, device_id: str) -> bytes:
        """Return the image offered to the device. Its signature was verified at publication."""
        async with self._lock:
            await self._detect_failures()
            if not (rollout := self._get_offered_rollout(device_id)):
                raise HearthError(ErrorCode.NOT_FOUND, "No update is offered to this device.")
            await self._save_state(replace(self._states[device_id], step="downloading"))
            if rollout.id not in self._images:
                release = await self._releases.get_release(
                    rollout.hardware, rollout.sequence, with_image=True
                )
                self._images[rollout.id] = release.image
            return self._images[rollout.id]

    def is_update_pending(self, device_id: str) -> bool:
        """Return whether an active rollout has a newer release than the device runs."""
        state = self._states[device_id]
        rollout = self._rollouts.get(state.hardware)
        return bool(rollout and not rollout.halt_reason and (state.sequence or 0) < rollout.sequence)

    async def start_rollout(self, manifest: Manifest, canary_id: str | None, timeout_seconds: float) -> None:
        """Replace any earlier rollout for the same hardware, so that failed devices retry."""
        hardware, canary = manifest.hardware, self._states.get(canary_id or "")
        if canary_id and not (canary and canary.is_compatible(manifest)):
            raise AdminError(f"--first: device {canary_id} has not checked in as hardware class {hardware}.")
        if canary and canary.has_installed(manifest):
            raise AdminError(f"--first: device {canary_id} already runs version {canary.version}.")
        _check_installable(manifest, [state for state in self._list_states() if state.hardware == hardware])
        rollout = Rollout(f"r{secrets.token_hex(5)}", hardware, manifest.sequence, canary_id, timeout_seconds)
        async with self._lock:
            await self._persist_changes(rollout, None)

    async def halt_rollouts(self, hardware: str | None) -> None:
        async with self._lock:
            if hardware and hardware not in self._rollouts:
                raise AdminError(f"There is no rollout for {hardware}. See `hearth firmware status`.")
            for rollout in list(self._rollouts.values()):
                if hardware in (None, rollout.hardware) and not rollout.halt_reason:
                    await self._persist_changes(replace(rollout, halt_reason="the owner halted it"), None)

    async def distrust_key(self, key: str) -> None:
        async with self._lock:
            await self._releases.distrust_key(key)
            await self.load()

    async def describe_status(self) -> Json:
        """Return `keys`, and the tables `releases`, `rollouts` and `devices`."""
        async with self._lock:
            await self._detect_failures()
            rollouts, states = list(self._rollouts.values()), self._list_states()
        manifests = await self._releases.list_manifests()
        published = {(manifest.hardware, manifest.sequence): manifest for manifest in manifests}
        steps: dict[str, str] = {}
        summaries = []
        for rollout in rollouts:
            if manifest := published.get((rollout.hardware, rollout.sequence)):
                rollout_steps = rollout_policy.get_display_steps(rollout, manifest, states)
                steps |= rollout_steps
                summaries.append(rollout.to_json(manifest, list(rollout_steps.values())))
        names = {device.id: device.name for device in self._devices.devices.values()}
        return {
            "keys": await self._releases.list_keys(),
            "releases": [manifest.to_json() for manifest in manifests],
            "rollouts": summaries,
            "devices": [state.to_json(names[state.device], steps.get(state.device)) for state in states],
        }

    def _get_offered_rollout(self, device_id: str) -> Rollout | None:
        state = self._states.get(device_id)
        if not state or not (rollout := self._rollouts.get(state.hardware)) or rollout.halt_reason:
            return None
        return rollout if state.get_step(rollout) in ("offered", "downloading") else None

    def _list_states(self) -> list[DeviceRolloutState]:
        """Revoked devices are omitted."""
        return [state for device in self._devices.active_devices if (state := self._states.get(device.id))]

    def _list_participants(self, rollout: Rollout) -> list[DeviceRolloutState]:
        return [state for state in self._list_states() if state.rollout == rollout.id]

    async def _detect_failures(self) -> None:
        """Detect the failures that no device reports: a revoked canary, and confirmation timeouts."""
        for rollout in [item for item in self._rollouts.values() if not item.halt_reason]:
            canary_id = rollout.canary_id
            if canary_id and not rollout.canary_passed and self._devices.devices[canary_id].revoked:
                halt_reason = f"the canary {canary_id} was revoked"
                await self._persist_changes(replace(rollout, halt_reason=halt_reason), None)
            for state in self._list_participants(rollout):
                elapsed_seconds = self._clock.get_monotonic() - self._offered_at[state.device]
                if state.step in IN_PROGRESS_STEPS and elapsed_seconds > rollout.timeout_seconds:
                    reason = f"it did not confirm within {rollout.timeout_seconds:g} s"
                    await self._save_state(replace(state, step="failed", reason=reason))

    async def _save_state(self, state: DeviceRolloutState) -> None:
        previous = self._states.get(state.device)
        if state == previous:
            return  # the common case, which avoids SD card wear
        rollout = next((item for item in self._rollouts.values() if item.id == state.rollout), None)
        if not previous or previous.rollout != state.rollout:
            self._offered_at[state.device] = self._clock.get_monotonic()
        await self._persist_changes(rollout and rollout_policy.advance_rollout(rollout, state), state)
        if rollout:
            log.info("rollout %s: device %s %s", rollout.id, state.device, state.step)

    async def _persist_changes(self, rollout: Rollout | None, state: DeviceRolloutState | None) -> None:
        def write_rows(db: Connection) -> None:
            if rollout:
                db.execute("REPLACE INTO firmware_rollouts VALUES (?, ?, ?, ?, ?, ?, ?)", astuple(rollout))
            if state:
                db.execute("REPLACE INTO firmware_devices VALUES (?, ?, ?, ?, ?, ?, ?)", astuple(state))

        def update_cache(transaction: asyncio.Future[None]) -> None:
            if not transaction.exception():
                self._rollouts |= {rollout.hardware: rollout} if rollout else {}
                self._states |= {state.device: state} if state else {}
                in_use = {item.rollout for item in self._list_states() if item.step == "downloading"}
                in_use &= {item.id for item in self._rollouts.values() if not item.halt_reason}
                self._images = {key: image for key, image in self._images.items() if key in in_use}

        # A disconnect cancels the request, but the cache must still reflect a committed write.
        transaction = self._store.run_transaction(write_rows)
        transaction.add_done_callback(update_cache)
        try:
            await asyncio.shield(transaction)
        except asyncio.CancelledError:
            await asyncio.wait([transaction])
            raise


def _check_installable(manifest: Manifest, states: list[DeviceRolloutState]) -> None:
    """Reject a release that no known device can install, since it would replace the active rollout."""
    compatible = [state for state in states if state.is_compatible(manifest)]
    if states and not compatible:
        source = "a firmware directory" if manifest.kind == "image" else "their own .bin file"
        raise AdminError(f"{manifest.hardware} devices cannot install this release. Build it from {source}.")
    if compatible and all((state.sequence or 0) > manifest.sequence for state in compatible):
        raise AdminError(
            f"Every device has a later release than {manifest.version}, and devices reject downgrades. "
            "Rebuild the older source to give it a new sequence number."
        )
