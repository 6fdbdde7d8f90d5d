"""The `announce` tool, which sends a message to all other devices, a room, a person or one device."""

from dataclasses import replace

from gateway.core.clock import Clock
from gateway.fleet.device_registry import Caller, Device, DeviceRegistry
from gateway.fleet.outbox import BROADCAST_TTL_SECONDS, Announcement, Outbox
from gateway.nlu.intents import list_recipient_names
from gateway.tools.read_back import add_read_back
from gateway.tools.response_formatter import FORMATTERS
from gateway.tools.tool import Arguments, ToolContext, ToolResult
from gateway.tools.tool_factory import build_name_schema, build_text_schema, declare_tool

MAX_PENDING = 5000  # about two per device in the largest supported fleet

_DESCRIPTION = "Say something aloud on the household's other devices."
_ARGUMENTS = {
    "text": build_text_schema("The message"),
    "to": build_name_schema("A person, room or device of the household. Leave it out for every device"),
}


def _describe_call(arguments: Arguments, context: ToolContext) -> str:
    if "text" not in arguments:
        return ""
    template = "about_to_announce_to" if "to" in arguments else "about_to_announce"
    return FORMATTERS[context.caller.language].render_text(
        template, text=arguments["text"], to=arguments.get("to")
    )


class AnnouncementTools:
    def __init__(self, devices: DeviceRegistry, outbox: Outbox, clock: Clock) -> None:
        self._devices, self._outbox, self._clock = devices, outbox, clock

    @declare_tool("announcements", "announce", _DESCRIPTION, _ARGUMENTS, describe_call=_describe_call)
    async def send_announcement(self, arguments: Arguments, context: ToolContext) -> ToolResult:
        formatter = FORMATTERS[context.caller.language]
        if "text" not in arguments:
            return formatter.build_result("ask_message")
        result = await self._post_message(arguments, context)
        return add_read_back(result, arguments["text"], formatter) if result.status == "ok" else result

    async def _post_message(self, arguments: Arguments, context: ToolContext) -> ToolResult:
        caller, formatter = context.caller, FORMATTERS[context.caller.language]
        name = " ".join(arguments.get("to", "").split())
        person = self._devices.people.find_person(name) if name and name.isprintable() else None
        if person:
            devices = [device for device in self._devices.active_devices if device.person == person.id]
        else:
            devices = self._find_devices(name, caller)
        if not devices:
            is_known = not name or name.casefold() in map(str.casefold, list_recipient_names(self._devices))
            template = "no_device" if person else "no_other_device" if is_known else "no_target"
            diagnosis = "No other device goes by that name."
            return formatter.build_error(template, diagnosis, name=person.name if person else name)
        if len(self._outbox.pending) + len(devices) > MAX_PENDING:
            return formatter.build_error("too_many_announcements", f"{MAX_PENDING} may wait at once.")
        now = self._clock.get_time()
        if person:
            text = self._format_message(arguments["text"], caller, devices[0])
            labels = replace(context.labels, owner=person.id)
            await self._outbox.post_durably(Announcement("message", text, labels, at=now))
            sentences = [formatter.render_text("message_queued", name=person.name)]
            if not self._outbox.can_deliver(person.id):
                sentences.append(formatter.render_text("undeliverable_to_person", person=person.name))
            return ToolResult("ok", formatter.join_sentences(*sentences), values=(person.name,))
        for device in devices:
            text = self._format_message(arguments["text"], caller, device)
            # The device owns its copy. Otherwise its person's devices in other rooms would also deliver it.
            labels = replace(context.labels, owner=device.id)
            await self._outbox.post_durably(Announcement("broadcast", text, labels, device.id, at=now))
        if any(self._outbox.can_deliver(self._devices.get_caller(device).owner_id) for device in devices):
            return formatter.build_result("announced", devices=formatter.format_count(len(devices), "device"))
        length = formatter.format_duration(BROADCAST_TTL_SECONDS)
        return formatter.build_result("announced_later", length=length)

    def _find_devices(self, name: str, caller: Caller) -> list[Device]:
        """Return the other devices with that name or room, or all of them if `name` is empty."""
        return [
            device
            for device in self._devices.active_devices
            if device.id != caller.device.id
            and name.casefold() in ("", (device.room or "").casefold(), device.name.casefold())
        ]

    def _format_message(self, text: str, sender: Caller, recipient: Device) -> str:
        formatter = FORMATTERS[self._devices.get_caller(recipient).language]
        attribution = formatter.render_text("from_person", name=sender.person.name) if sender.person else ""
        return formatter.render_text("announcement", sender=attribution, text=text.rstrip(".。!！ "))
