"""Rollout policy as pure functions: which device is offered a release, and when a rollout halts."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Annotated, Literal

from pydantic import BaseModel, Field

from gateway.core.declarations import Json
from gateway.fleet.updates.release import Manifest

MAX_CONCURRENT_UPDATES = 5  # after the canary; limits the impact of a bug that the canary missed

RolloutStep = Literal["waiting", "offered", "downloading", "trial", "confirmed", "failed"]
IN_PROGRESS_STEPS = ("offered", "downloading", "trial")
ShortString = Annotated[str, Field(max_length=64)]


class Failure(BaseModel, frozen=True):
    rollout: ShortString
    reason: Annotated[str, Field(max_length=200)]


class Report(BaseModel, frozen=True):
    """The firmware that a device runs. Third-party firmware reports only `hardware` and `version`."""

    hardware: ShortString
    version: ShortString
    sequence: Annotated[int, Field(ge=0, lt=1 << 53)] | None = None
    trial: bool = False
    failed: Failure | None = None


@dataclass(frozen=True, slots=True)
class Rollout:
    id: str
    hardware: str
    sequence: int
    canary_id: str | None  # None selects the first device to check in
    timeout_seconds: float
    canary_passed: bool = False  # a device has installed and confirmed the update
    halt_reason: str | None = None

    def to_json(self, manifest: Manifest, steps: list[str]) -> Json:
        """`steps` holds the display step of each compatible device."""
        pending_count = sum(step in ("waiting", *IN_PROGRESS_STEPS) for step in steps)
        return {
            "hardware": self.hardware,
            "version": manifest.version,
            "sequence": self.sequence,
            "state": "halted" if self.halt_reason else "running" if pending_count or not steps else "done",
            "updated": steps.count("confirmed"),
            "left": pending_count,
            "reason": self.halt_reason,
        }


@dataclass(frozen=True, slots=True)
class DeviceRolloutState:
    """A device's last report, and its step in the last rollout that included it."""

    device: str
    hardware: str
    version: str
    sequence: int | None
    rollout: str | None = None
    step: RolloutStep = "waiting"
    reason: str | None = None

    def get_step(self, rollout: Rollout) -> RolloutStep:
        return self.step if self.rollout == rollout.id else "waiting"

    def is_compatible(self, manifest: Manifest) -> bool:
        return self.hardware == manifest.hardware and (self.sequence is None) == (manifest.kind == "image")

    def has_installed(self, manifest: Manifest) -> bool:
        if self.sequence is None:
            return self.version == manifest.version
        return self.sequence >= manifest.sequence

    def to_json(self, name: str, step: str | None) -> Json:
        return {
            "id": self.device,
            "name": name,
            "hardware": self.hardware,
            "version": self.version,
            "step": step,
            "reason": self.reason if step == "failed" else None,
        }


def get_display_steps(
    rollout: Rollout, manifest: Manifest, states: Collection[DeviceRolloutState]
) -> dict[str, str]:
    """Map each compatible device's id to its step, or to "current" if it needs no update."""
    steps: dict[str, str] = {}
    for state in states:
        if state.is_compatible(manifest):
            step = state.get_step(rollout)
            steps[state.device] = "current" if step == "waiting" and state.has_installed(manifest) else step
    return steps


def advance_device(
    state: DeviceRolloutState,
    report: Report,
    rollout: Rollout,
    manifest: Manifest,
    states: Collection[DeviceRolloutState],
) -> DeviceRolloutState:
    """Return the device's state after `report`. `state` must already hold the reported version."""
    step = state.get_step(rollout)
    if not state.is_compatible(manifest) or step == "failed":
        return state
    if step == "waiting":
        in_progress_count = sum(other.get_step(rollout) in IN_PROGRESS_STEPS for other in states)
        is_canary = not in_progress_count and rollout.canary_id in (None, state.device)
        is_eligible = in_progress_count < MAX_CONCURRENT_UPDATES if rollout.canary_passed else is_canary
        if is_eligible and not (rollout.halt_reason or report.trial or state.has_installed(manifest)):
            return replace(state, rollout=rollout.id, step="offered", reason=None)
        return state
    if report.failed and report.failed.rollout == rollout.id:
        return replace(state, step="failed", reason=report.failed.reason)
    if state.has_installed(manifest):
        return replace(state, step="trial" if report.trial else "confirmed")
    # Third-party firmware cannot report a failure: it checks in with its old version.
    if step == "trial" or (step == "downloading" and state.sequence is None):
        return replace(state, step="failed", reason=f"it checked in with version {state.version}")
    if step == "confirmed" and state.sequence is not None:
        return replace(state, rollout=None, step="waiting")  # the device was reflashed
    return state


def advance_rollout(rollout: Rollout, state: DeviceRolloutState) -> Rollout:
    """Return `rollout` after a device's state change: halted by a failure, or past its canary stage."""
    step = state.get_step(rollout)
    if step == "failed" and not rollout.halt_reason:
        return replace(rollout, halt_reason=f"{state.device} failed: {state.reason}")
    return replace(rollout, canary_passed=True) if step == "confirmed" else rollout
