"""Applies an action to entities that are already resolved and authorized: now, later, or for a duration."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, tzinfo
from functools import partial

from gateway.core.clock import Clock
from gateway.core.declarations import Json
from gateway.features.home_assistant.actions import (
    STEP_SIGNS,
    ServiceCall,
    get_reverse_arguments,
    plan_call,
    plan_restore,
)
from gateway.features.home_assistant.client import HomeAssistantClient, RequestRejectedError
from gateway.features.home_assistant.entities import Entity, omit_keys, pin_targets
from gateway.features.home_assistant.language_data import HomeLanguageData, load_language_data
from gateway.features.home_assistant.state_formatter import format_action, format_names
from gateway.llm.types import ToolCall
from gateway.privacy.service_http_client import ServiceError
from gateway.tools.response_formatter import FORMATTERS
from gateway.tools.schedule import Schedule
from gateway.tools.tool import Arguments, ToolContext, ToolResult, UndoAction, create_error


def get_language(context: ToolContext) -> HomeLanguageData:
    return load_language_data()[context.caller.language]


def convert_service_error(error: ServiceError, language: HomeLanguageData) -> ToolResult:
    template = "rejected" if isinstance(error, RequestRejectedError) else "unreachable"
    return create_error(language.format_text(template), str(error), str(error))


@dataclass(frozen=True)
class HomeController:
    client: HomeAssistantClient
    schedule: Schedule
    zone: tzinfo
    clock: Clock

    async def run_action(
        self, tool: str, arguments: Arguments, targets: Sequence[Entity], context: ToolContext
    ) -> ToolResult:
        language, action = get_language(context), arguments["action"]
        states = dict(zip(targets, await self.client.get_states([item.id for item in targets]), strict=True))
        # Home Assistant skips an unavailable entity and still reports success.
        available = [entity for entity in targets if states[entity]["state"] != "unavailable"]
        calls = {entity: call for entity in available if (call := plan_call(arguments, states[entity]))}
        reversals = _plan_reversals(tool, arguments, {entity: states[entity] for entity in calls})
        if reversals is None:
            diagnosis = "Nothing was done. Omit `for_seconds`."
            return create_error(language.format_text("not_temporary"), diagnosis)
        # The end is scheduled first, so that a full schedule cannot leave a heater on.
        end_time = self.clock.get_time() + arguments.get("for_seconds", 0)
        due_time, entry_ids, promises = datetime.fromtimestamp(end_time, self.zone), [], []
        try:
            for reversal, entities in reversals:
                entry_id, promise = await self._schedule_call(reversal, entities, due_time, context)
                entry_ids.append(entry_id)
                promises.append(promise)
            changed = await self._send_calls(calls)
        except Exception:
            await self._delete_entries(entry_ids)
            raise
        message = language.join_sentences(
            *_describe_changes(arguments, changed, language),
            *promises,
            _format_group("unavailable", [item for item in targets if item not in available], language),
            _format_group("unsupported", [item for item in available if item not in changed], language),
        )
        if not changed:
            return ToolResult("error", message, message)
        # Undoing "close" would open a door without a confirmation.
        restores = {item: None if item.is_door else plan_restore(action, states[item]) for item in changed}
        return ToolResult("ok", message, undo=self._create_undo(restores, entry_ids))

    async def schedule_action(
        self, tool: str, arguments: Arguments, targets: Sequence[Entity], context: ToolContext
    ) -> ToolResult:
        if not (due_time := self._parse_due_time(arguments)):
            diagnosis = "`at` must be an ISO 8601 time in the future."
            return create_error(get_language(context).format_text("bad_time"), diagnosis)
        call = ToolCall("", tool, omit_keys(arguments, "at", "area_ids"))
        entry_id, message = await self._schedule_call(call, targets, due_time, context)
        return ToolResult("ok", message, undo=UndoAction(partial(self._cancel_entry, entry_id)))

    def describe_action(self, arguments: Arguments, names: str, domain: str, context: ToolContext) -> str:
        language = get_language(context)
        description = format_action(language.planned, arguments, names, language, domain)
        if seconds := arguments.get("for_seconds"):
            duration = FORMATTERS[context.caller.language].format_duration(seconds)
            description = language.format_text("temporarily", action=description, duration=duration)
        due_time = self._parse_due_time(arguments)
        return self._add_time(description, due_time, language) if due_time else description

    async def _schedule_call(
        self, call: ToolCall, targets: Sequence[Entity], due_time: datetime, context: ToolContext
    ) -> tuple[str, str]:
        """Return the id of the schedule entry, and the sentence that announces it."""
        language = get_language(context)
        description = self.describe_action(
            call.arguments, format_names(targets, language), targets[0].domain, context
        )
        # Pin the targets, in case the calling device changes rooms before the action is due.
        pinned = replace(call, arguments=pin_targets(call.arguments, targets))
        entry_id = await self.schedule.schedule_call(pinned, context, due_time, description)
        return entry_id, language.format_text(
            "scheduled", action=self._add_time(description, due_time, language)
        )

    async def _send_calls(self, calls: Mapping[Entity, ServiceCall]) -> dict[Entity, ServiceCall]:
        """Return the calls that succeeded. Raises ServiceError if every one failed."""
        sent, errors = dict[Entity, ServiceCall](), list[ServiceError]()
        for call, entities in _group_entities(calls):
            entity_ids = {"entity_id": [entity.id for entity in entities]}
            try:
                await self.client.call_service(call.domain, call.service, entity_ids | dict(call.data))
                sent |= dict.fromkeys(entities, call)
            except ServiceError as error:
                errors.append(error)
                if not isinstance(error, RequestRejectedError):
                    break
        if errors and not sent:
            raise errors[0]
        return sent

    def _create_undo(
        self, restores: Mapping[Entity, ServiceCall | None], entry_ids: Sequence[str]
    ) -> UndoAction:
        async def restore_states(context: ToolContext) -> ToolResult:
            language, resolver = get_language(context), self.client.cache.resolver
            # An entity may have been hidden since, or have become a door.
            calls = {
                entity: call
                for entity, call in restores.items()
                if call and any(not current.is_door for current in resolver.get_named_entities(entity.id))
            }
            try:
                restored = list(await self._send_calls(calls))
            except ServiceError as error:
                return convert_service_error(error, language)
            if restored:
                await self._delete_entries(entry_ids)
            message = language.join_sentences(
                _format_group("restored", restored, language),
                _format_group("irreversible", [item for item in restores if item not in restored], language),
            )
            result = ToolResult(
                "ok", message, values=tuple(item.name for item in restores if item.name in message)
            )
            return result if restored else replace(result, status="error", diagnosis=message)

        return UndoAction(restore_states)

    async def _cancel_entry(self, entry_id: str, context: ToolContext) -> ToolResult:
        is_pending = entry_id in self.schedule.list_entry_ids()
        await self.schedule.delete_entry(entry_id)
        message = get_language(context).format_text("cancelled" if is_pending else "not_pending")
        return ToolResult("ok", message, values=())

    async def _delete_entries(self, entry_ids: Sequence[str]) -> None:
        for entry_id in entry_ids:
            await self.schedule.delete_entry(entry_id)

    def _parse_due_time(self, arguments: Arguments) -> datetime | None:
        try:
            due_time = datetime.fromisoformat(arguments.get("at") or "")
            due_time = (due_time if due_time.tzinfo else due_time.replace(tzinfo=self.zone)).astimezone(
                self.zone
            )
        except ValueError, OverflowError:
            return None
        return due_time if due_time.timestamp() > self.clock.get_time() else None

    def _add_time(self, action: str, due_time: datetime, language: HomeLanguageData) -> str:
        is_today = due_time.date() == self.clock.get_datetime(due_time.tzinfo).date()
        return language.format_text("today" if is_today else "later", action=action, at=due_time)


def _format_group(template: str, entities: Sequence[Entity], language: HomeLanguageData) -> str:
    return language.format_text(template, what=format_names(entities, language)) if entities else ""


def _group_entities[T](values: Mapping[Entity, T]) -> list[tuple[T, list[Entity]]]:
    """Group the entities by their values, which are not hashable."""
    groups: dict[str, tuple[T, list[Entity]]] = {}
    for entity in sorted(values, key=lambda entity: entity.id):
        groups.setdefault(repr(values[entity]), (values[entity], []))[1].append(entity)
    return list(groups.values())


def _plan_reversals(
    tool: str, arguments: Arguments, states: Mapping[Entity, Json]
) -> list[tuple[ToolCall, list[Entity]]] | None:
    """Return the calls that end a temporary action, or None if it cannot be temporary."""
    calls = {}
    for entity, state in states.items() if arguments.get("for_seconds") else ():
        if not (reverse := get_reverse_arguments(arguments["action"], state)):
            return None
        needs_door_control = entity.needs_door_control(reverse["action"])
        if needs_door_control and tool != "door_control":  # it would reopen a door without a confirmation
            return None
        calls[entity] = ToolCall("", "door_control" if needs_door_control else "home_control", reverse)
    return _group_entities(calls)


def _describe_changes(
    arguments: Arguments, calls: Mapping[Entity, ServiceCall], language: HomeLanguageData
) -> list[str]:
    if not (entities := list(calls)):
        return []
    names = format_names(entities, language)
    sentences = [format_action(language.completed, arguments, names, language, entities[0].domain)]
    for entity, call in calls.items():
        if "target_temp_low" in call.data:
            low, high = (f"{call.data[key]:g}" for key in ("target_temp_low", "target_temp_high"))
            sentences.append(language.format_text("range_set", what=entity.name, low=low, high=high))
        elif "temperature" in call.data and arguments["action"] in STEP_SIGNS:
            sentences.append(
                language.format_text("target_set", what=entity.name, value=f"{call.data['temperature']:g}")
            )
    return sentences
