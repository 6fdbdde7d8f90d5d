"""The `get_help` tool, which answers from the tools that are registered and that the caller may use."""

from dataclasses import dataclass

from gateway.agent.replies.refusals import Refusals
from gateway.agent.tool_calling.confirmation import format_tool_name
from gateway.tools.executor import ToolExecutor
from gateway.tools.response_formatter import FORMATTERS
from gateway.tools.tool import Arguments, ToolContext, ToolResult
from gateway.tools.tool_factory import build_name_schema, declare_tool

MAX_CUSTOM_SKILLS = 3  # named in the overview, which must stay short enough to listen to

_DESCRIPTION = "Tell the user what you can do, or how to ask for one thing."
_ARGUMENTS = {"topic": build_name_schema('Such as "timers", "reminders", "lists" or "home"')}


@dataclass
class HelpTools:
    executor: ToolExecutor
    refusals: Refusals

    @declare_tool("help", "get_help", _DESCRIPTION, _ARGUMENTS, min_role="guest", read_only=True)
    async def get_help(self, arguments: Arguments, context: ToolContext) -> ToolResult:
        caller, topic = context.caller, arguments.get("topic", "")
        formatter = FORMATTERS[caller.language]
        if obstacle := self.refusals.find_obstacle([topic], caller):
            return ToolResult("ok", obstacle.spoken_text, values=())
        if example := formatter.phrases.get(f"example_{topic}"):
            return ToolResult("ok", formatter.render_text("help_example", example=example), values=())
        tools = self.executor.list_allowed_tools(caller)
        keys = {f"capability_{tool.skill}" for tool in tools}
        capabilities = [phrase for key, phrase in formatter.phrases.items() if key in keys]
        custom = list(dict.fromkeys(format_tool_name(tool.skill) for tool in tools if not tool.spec.built_in))
        capabilities += custom[:MAX_CUSTOM_SKILLS]
        if omitted_count := len(custom[MAX_CUSTOM_SKILLS:]):
            capabilities.append(formatter.render_text("more", count=omitted_count))
        message = formatter.render_text("help_overview", capabilities=formatter.format_list(capabilities))
        return ToolResult("ok", message, values=tuple(custom[:MAX_CUSTOM_SKILLS]))
