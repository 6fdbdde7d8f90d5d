"""The tools that list entries."""

from dataclasses import dataclass, replace
from functools import partial

from gateway.features.scheduling.entry import EntryKind
from gateway.features.scheduling.formatter import EntryFormatter
from gateway.features.scheduling.selection import EntryFinder
from gateway.features.scheduling.tools.kinds import KINDS
from gateway.features.scheduling.tools.writer import build_time_error
from gateway.tools.response_formatter import FORMATTERS
from gateway.tools.schemas import build_tool_spec
from gateway.tools.tool import Arguments, Tool, ToolContext, ToolResult
from gateway.tools.tool_factory import build_tool


@dataclass
class ListingTools:
    finder: EntryFinder
    formatter: EntryFormatter

    def build_tools(self) -> list[Tool]:
        tools = []
        for kind, info in KINDS.items():
            description = f"Tell the user's {info.noun}s, and when each is due."
            spec = build_tool_spec(info.list_tool, description, info.selector)
            handler = partial(self._list_entries, kind)
            tools.append(build_tool(spec, info.skill, handler, min_role=info.min_role, read_only=True))
        return tools

    async def _list_entries(self, kind: EntryKind, selector: Arguments, context: ToolContext) -> ToolResult:
        caller, formatter = context.caller, FORMATTERS[context.caller.language]
        try:
            matches = self.finder.find_pending(kind, selector, caller)
        except ValueError, OverflowError:
            return build_time_error(caller.language)
        if "end_date" not in selector:
            matches = [self.finder.get_occurrence(entry, selector) for entry in matches]
        # A misrecognized name must not produce the reply "you have none".
        if not (entries := matches or self.finder.find_pending(kind, {}, caller)):
            return formatter.build_result(f"no_{kind}")
        sentences = [] if matches else [formatter.render_text("no_match")]
        if kind == "timer":
            sentences += [self.formatter.format_timer_status(timer, caller) for timer in entries]
        else:
            sentences.append(self.formatter.describe_entries("entry_list", entries, caller))
        referent = {"ids": [entry.id for entry in entries]}
        if matches and "date" in selector:
            referent |= {key: selector[key] for key in ("date", "end_date") if key in selector}
        return replace(self.formatter.build_result(entries, caller, *sentences), referent=referent)
