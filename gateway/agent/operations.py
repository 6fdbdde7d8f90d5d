"""Admin operations on stored turns: traces, listing, daily statistics and evaluation."""

import json
import statistics
from datetime import datetime, time, timedelta
from typing import Annotated

from annotated_types import Interval

from gateway.agent.dry_run import DryRunner
from gateway.agent.repository import TurnRepository
from gateway.agent.timing_spans import RESPONSE_STAGES, build_timing_spans
from gateway.core.clock import Clock
from gateway.core.declarations import Argument, Json, PageCursor, PageSize, declare_operation
from gateway.core.errors import AdminError
from gateway.core.settings import Settings
from gateway.core.terminal import format_record
from gateway.fleet.device_registry import DeviceRegistry
from gateway.fleet.person_registry import PersonRegistry
from gateway.fleet.visibility import VisibleOwnerIds, is_visible, mask_hidden_fields
from gateway.privacy.egress_log import format_destination
from gateway.tools.audit import AuditLog

PREVIEW_CHARS = 300
DayCount = Annotated[int, Interval(ge=1, le=90)]


def _format_trace(turn: Json) -> str:
    fields = {key: turn[key] for key in ("id", "at", "person", "device", "said", "route", "local_only")}
    for number, entry in enumerate(turn["left"], 1):
        fields[f"sent {number}"] = "{url}: {outcome}, {tokens} tokens, because {why}".format_map(entry)
    for number, call in enumerate(turn["calls"], 1):
        result, arguments = call["result"], json.dumps(call["arguments"], ensure_ascii=False)
        fields[f"call {number}"] = f"{call['tool']} {arguments} ({call['decision']}, {call['ms']:.0f} ms)"
        fields[f"result {number}"] = f"{result['status']}: {result['message'][:300]} {result['diagnosis']}"
    fields["reply"], timings = turn["reply"], turn["timings"]
    stages, milestones = ("asr", *RESPONSE_STAGES), ("end_of_turn", "first_sound", "total")
    for label, names in (("stages took", stages), ("after the request", milestones)):
        fields[label] = [f"{name} {timings[name]:.0f} ms" for name in names if name in timings]
    return format_record(fields)


@declare_operation("trace", "show one turn, from sound to sound", console=True, format_result=_format_trace)
async def trace_turn(
    turns: TurnRepository,
    audit: AuditLog,
    people: PersonRegistry,
    settings: Settings,
    /,
    turn: Annotated[str | None, Argument("its id (default: the latest)")] = None,
    *,
    visible_owners: VisibleOwnerIds = None,
) -> Json:
    turn_id = turn and turn.removeprefix("chatcmpl-")
    if not (row := await turns.find_turn(turn_id)):
        raise AdminError(f"No turn {turn_id} is stored." if turn_id else "No turn is stored yet.")
    timings, calls = json.loads(row["timings"]), await audit.list_calls(row["id"])
    egress, visible = await turns.list_egress(row["id"]), is_visible(visible_owners, row["owner"])
    for entry in egress:
        entry["to"] = format_destination(settings, entry["url"], visible=visible)

    def mask_fields(fields: dict[str, Json], *content_keys: str) -> Json:
        return mask_hidden_fields(fields, visible_owners, row["owner"], *content_keys)

    call_times = [(call["tool"], (row["at"] - call["at"]) * 1000, call["ms"]) for call in calls]
    fields = {key: row[key] for key in ("id", "at", "device", "said", "route", "reply")} | {
        "person": people.get_name(row["owner"]),
        "local_only": bool(row["local_only"]),
        "timings": timings,
        "spans": [span.to_json() for span in build_timing_spans(row["route"], timings, call_times)],
        "calls": [mask_fields(call, "arguments", "decision", "result") for call in calls],
        "left": [mask_fields(entry, "url", "why") for entry in egress],
    }
    return mask_fields(fields, "said", "reply", "local_only")


@declare_operation(console=True)
async def list_turns(
    turns: TurnRepository,
    people: PersonRegistry,
    devices: DeviceRegistry,
    /,
    before: PageCursor | None = None,
    limit: PageSize = 30,
    visible_owners: VisibleOwnerIds = None,
) -> Json:
    page = []
    for row in await turns.list_turns(before, limit):
        device = devices.devices.get(row["device"])
        fields = {key: row[key] for key in ("place", "id", "at", "route")}
        fields |= {key: row[key][:PREVIEW_CHARS] for key in ("said", "reply")}
        fields["person"] = people.get_name(row["owner"])
        fields["device"] = device.name if device else row["device"]
        fields |= {"ms": _get_latency_ms(row["timings"]), "left": bool(row["has_egress"])}
        page.append(mask_hidden_fields(fields, visible_owners, row["owner"], "said", "reply"))
    return page


@declare_operation(console=True)
async def summarize_turns(
    turns: TurnRepository, settings: Settings, clock: Clock, /, days: DayCount = 14
) -> Json:
    """Per-day turn count, count of turns without egress, and latency percentiles."""
    today, summary = clock.get_datetime(settings.zone).date(), []
    for day in (today - timedelta(days_ago) for days_ago in reversed(range(days))):
        start, end = (datetime.combine(day + timedelta(n), time(), settings.zone).timestamp() for n in (0, 1))
        counts, sample = await turns.count_by_route(start, end), await turns.sample_timings(start, end)
        latencies = sorted(ms for ms in map(_get_latency_ms, sample) if ms is not None)
        fields = {
            "day": day.isoformat(),
            "turns": sum(row["count"] for row in counts),
            "at_home": sum(row["count"] - row["egress_count"] for row in counts),
            "routes": {row["route"]: row["count"] for row in counts},
            "median_ms": statistics.median(latencies) if latencies else None,
            "slow_ms": latencies[len(latencies) * 9 // 10] if latencies else None,
        }
        summary.append(fields)
    return summary


@declare_operation(requires_daemon=True)
async def replay_eval_case(
    runner: DryRunner,
    devices: DeviceRegistry,
    /,
    text: str,
    person: str | None,
    now: float | None,
    offline: bool,
) -> Json:
    return await runner.run_request(devices.get_cli_caller(person), text, now, offline=offline)


@declare_operation()
async def record_eval_cases(turns: TurnRepository, people: PersonRegistry, /) -> Json:
    """One case per distinct request, with its first tool call."""
    cases = {}
    for row in reversed(await turns.list_replayable_turns()):
        case = {"text": row["said"], "route": row["route"], "now": row["at"]}
        case |= {"tool": row["tool"], "arguments": json.loads(row["arguments"])} if row["tool"] else {}
        person = people.get(row["owner"])
        cases[row["said"]] = case | ({"person": person.name} if person else {})
    return list(cases.values())


def _get_latency_ms(timings: str) -> float | None:
    """Time to first audio, or total time for a text-only reply."""
    stage_ms: dict[str, float] = json.loads(timings)
    return stage_ms.get("first_sound", stage_ms.get("total"))
