"""Queue of high-risk calls that await the administrator's approval through the admin interface."""

import asyncio
import json
import secrets
from contextlib import suppress
from dataclasses import dataclass, replace

from gateway.core.clock import SYSTEM_CLOCK, Clock
from gateway.core.data_labels import DataLabels
from gateway.core.declarations import Json
from gateway.core.errors import AdminError, HearthError
from gateway.fleet.device_registry import Device, DeviceRegistry
from gateway.fleet.outbox import Announcement, Outbox
from gateway.fleet.person_registry import PersonRegistry
from gateway.llm.types import ToolCall
from gateway.locales import LANGUAGES
from gateway.store.database import Store
from gateway.tools.executor import ToolExecutor
from gateway.tools.permissions import PermissionDecision
from gateway.tools.tool import ToolContext, ToolResult

APPROVAL_TIMEOUT_SECONDS = 3600  # an older request is probably obsolete
NOT_APPROVED = PermissionDecision("deny", "the owner did not approve it")


@dataclass(frozen=True)
class ApprovalQueue:
    store: Store
    people: PersonRegistry
    devices: DeviceRegistry
    executor: ToolExecutor
    outbox: Outbox
    clock: Clock = SYSTEM_CLOCK

    async def request_approval(self, call: ToolCall, context: ToolContext) -> None:
        device, labels = context.caller.device, context.labels
        await self.store.fetch_rows(
            "INSERT INTO approvals VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
            f"r{secrets.token_hex(4)}", self.clock.get_time(), context.turn_id, device.person, device.id,
            call.name, json.dumps(call.arguments, ensure_ascii=False), labels.local_only, labels.untrusted,
        )  # fmt: skip

    async def delete_expired(self) -> None:
        """Expired requests are hidden by wall-clock time, but deleted only by trusted time."""
        cutoff = self.store.clock.get_trusted_time() - APPROVAL_TIMEOUT_SECONDS
        with suppress(HearthError):  # listing must work on a full disk
            await self.store.fetch_rows("DELETE FROM approvals WHERE at < ?", cutoff)

    async def list_pending(self) -> list[Json]:
        await self.delete_expired()
        cutoff = self.clock.get_time() - APPROVAL_TIMEOUT_SECONDS
        rows = await self.store.fetch_rows("SELECT * FROM approvals WHERE at >= ? ORDER BY at", cutoff)
        return [
            {key: row[key] for key in ("id", "at", "device", "tool", "arguments")}
            | {"person": row["person"] and self.people[row["person"]].name}
            | {"after_outside_content": bool(row["untrusted"])}
            for row in rows
            if not row["person"] or row["person"] in self.people
        ]

    async def resolve_request(self, request_id: str, *, approve: bool) -> Json:
        """Approve or deny a request exactly once, and announce the outcome to the requester."""
        query = "DELETE FROM approvals WHERE id = ? AND at >= ? RETURNING *"
        cutoff = self.clock.get_time() - APPROVAL_TIMEOUT_SECONDS
        row = next(iter(await self.store.fetch_rows(query, request_id, cutoff)), None)
        if not row or (row["person"] and row["person"] not in self.people):
            raise AdminError(f"No request {request_id} is pending. See `hearth approval list`.")
        # The call runs as the original requester, even if the device has been reassigned.
        current = self.devices.get_caller(Device(row["device"], row["device"]))
        person = self.people.get(row["person"])
        caller = replace(current, device=replace(current.device, person=row["person"]), person=person)
        sources = frozenset([row["turn"]])
        labels = DataLabels(caller.owner_id, sources, bool(row["local_only"]), bool(row["untrusted"]))
        call = ToolCall("", row["tool"], json.loads(row["arguments"]))
        context, phrases = ToolContext(row["turn"], caller, labels), LANGUAGES[caller.language].phrases
        if approve and not caller.device.revoked:
            result = await self._run_approved(call, context)
            text = phrases["approved"].format(outcome=result.message[:300])
        else:
            result, text = await self.executor.record_denial(call, context, NOT_APPROVED), phrases["refused"]
        if not person or person.id in self.people:  # else deleted during the call
            device_id = caller.device.id if current.owner_id == caller.owner_id else None
            labels, now = labels.merge_with(result.labels), self.clock.get_time()
            await self.outbox.post(Announcement("approval", text, labels, device_id, at=now))
        return result.to_json()

    async def _run_approved(self, call: ToolCall, context: ToolContext) -> ToolResult:
        try:
            return await self.executor.execute_preauthorized(call, context, "approved")
        except asyncio.CancelledError:
            if (task := asyncio.current_task()) and task.cancelling():
                raise
            raise AdminError("The call was cancelled, because its person was removed.") from None
