"""Deletion hook that cancels running jobs, which would otherwise store and announce deleted content."""

import math
from dataclasses import dataclass

from gateway.agent.tool_calling.background_jobs import BackgroundJobs
from gateway.agent.turn_context import TurnContext
from gateway.core.injection import DaemonState, Lazy
from gateway.store.database import Store
from gateway.store.deletion_hook import Deletion, DeletionHook
from gateway.tools.executor import ToolExecutor


@dataclass(frozen=True)
class JobDeletionHook(DeletionHook):
    position = 10

    get_jobs: Lazy[BackgroundJobs]
    get_executor: Lazy[ToolExecutor]
    store: Store
    state: DaemonState

    async def delete_selected(self, deletion: Deletion) -> None:
        def is_selected(turn: TurnContext) -> bool:
            is_match = deletion.selects_record(turn.caller.owner_id, turn.id, math.inf, lambda: turn.text)
            return is_match and turn.id != deletion.current_turn

        if self.state.is_daemon:
            turn_ids = await (await self.get_jobs()).cancel_jobs(is_selected)
            if turn_ids:
                await (await self.get_executor()).cancel_calls(lambda context: context.turn_id in turn_ids)
            deletion.counts["jobs"] += len(turn_ids)
        for owner_id in deletion.owners if deletion.removes_person else ():
            await self.store.fetch_rows("DELETE FROM private_next WHERE conversation = ?", owner_id)
