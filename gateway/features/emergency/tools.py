"""The tools `report_emergency` and `alert_household`. Neither needs an LLM or a writable disk."""

from dataclasses import dataclass, replace

from gateway.core.clock import Clock
from gateway.core.data_labels import DataLabels
from gateway.features.emergency.numbers import EmergencyNumbers
from gateway.fleet.device_registry import Caller, DeviceRegistry
from gateway.fleet.outbox import Announcement, Outbox
from gateway.tools.response_formatter import FORMATTERS, ResponseFormatter
from gateway.tools.schemas import build_tool_spec
from gateway.tools.tool import Arguments, Tool, ToolContext, ToolResult
from gateway.tools.tool_factory import build_tool

KINDS = ("self_harm", "fire", "police", "medical")  # in order of precedence

_ARGUMENTS = {"kind": {"type": "string", "enum": list(KINDS)}}
_REPORT_SPEC = build_tool_spec("report_emergency", "Someone's life or safety is in danger now.", _ARGUMENTS)
_ALERT_SPEC = build_tool_spec(
    "alert_household", "In an emergency, sound an alert on every device.", _ARGUMENTS
)


@dataclass(frozen=True)
class EmergencyTools:
    numbers: EmergencyNumbers
    devices: DeviceRegistry
    outbox: Outbox
    clock: Clock

    def build_tools(self) -> list[Tool]:
        alert = build_tool(_ALERT_SPEC, "emergency", self.alert_household, min_role="guest")
        return [
            build_tool(_REPORT_SPEC, "emergency", self.report_emergency, min_role="guest", read_only=True),
            replace(alert, run_unrecorded=self.alert_household, describe_call=_describe_alert),
        ]

    async def report_emergency(self, arguments: Arguments, context: ToolContext) -> ToolResult:
        formatter, kind = FORMATTERS[context.caller.language], arguments.get("kind", "medical")
        number = self.numbers.get_number(kind) or formatter.phrases["emergency_unknown_number"]
        advice = [formatter.render_text(f"emergency_{kind}", number=number)]
        if kind == "self_harm" and self.numbers.crisis:
            advice.append(formatter.render_text("emergency_crisis_line", number=self.numbers.crisis))
        offer = formatter.build_result("ask_alert")
        labels = DataLabels(context.caller.owner_id, local_only=True)
        return replace(offer, message=formatter.join_sentences(*advice, offer.message), labels=(labels,))

    async def alert_household(self, arguments: Arguments, context: ToolContext) -> ToolResult:
        caller, formatter = context.caller, FORMATTERS[context.caller.language]
        recipients = [
            self.devices.get_caller(item)
            for item in self.devices.active_devices
            if item.id != caller.device.id
        ]
        for recipient in recipients:
            text = _format_alert(FORMATTERS[recipient.language], caller, arguments.get("kind"))
            device_id = recipient.device.id
            labels = replace(context.labels, owner=device_id, local_only=True)
            await self.outbox.post(Announcement("broadcast", text, labels, device_id, self.clock.get_time()))
        if not recipients:
            return formatter.build_result("alert_no_device")
        is_delivered = any(self.outbox.can_deliver(recipient.device.id) for recipient in recipients)
        return formatter.build_result("alert_sent" if is_delivered else "alert_queued")


def _describe_alert(arguments: Arguments, context: ToolContext) -> str:
    return FORMATTERS[context.caller.language].phrases["alert_description"]


def _format_alert(formatter: ResponseFormatter, caller: Caller, kind: str | None) -> str:
    """Only a fire is named, since the listeners must act on it. Any other cause is the caller's to tell."""
    name = caller.person.name if caller.person else formatter.phrases["alert_someone"]
    place = formatter.render_text("alert_room", room=caller.device.room) if caller.device.room else ""
    return formatter.render_text("alert_fire" if kind == "fire" else "alert_help", name=name, place=place)
