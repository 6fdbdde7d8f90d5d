"""Determines the route of a request, and whether it is local-only. No side effects."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from gateway.agent.dialog import MAX_CONTEXT_TURNS, DialogState
from gateway.core.settings import Settings
from gateway.fleet.device_registry import Caller
from gateway.llm.embedding_model import EmbeddingModel
from gateway.llm.types import ToolCall
from gateway.locales.normalization import WORD
from gateway.locales.routing_patterns import asks_privacy
from gateway.memory.conversation_store import Route
from gateway.memory.records import Embedding
from gateway.nlu.command import Command, Commands, DialogContext, Interpretation, mark_doubtful
from gateway.nlu.frame_guard import is_read_tool
from gateway.nlu.interpreter import Interpreter
from gateway.nlu.routing.router import RouteDecision, Router
from gateway.nlu.routing.skill_index import SkillHint
from gateway.privacy.policy import is_local_only_role
from gateway.privacy.sensitivity.classifier import SensitivityClassifier, Topic
from gateway.tools.permissions import Permissions
from gateway.tools.selection import ToolSelector
from gateway.tools.skills.loader import SkillSet
from gateway.tools.tool import Tool

# A statement is chat, and is remembered, unless it implies one of these: "I no longer need the alarm".
STATEMENT_ACTIONS = ("set_", "cancel_", "calendar_cancel", "add_to_list", "remove_from_list")
EMERGENCY_TOOLS = ("report_emergency", "alert_household")


@dataclass(frozen=True, slots=True)
class RoutePlan:
    route: Route
    reason: str
    embedding: Embedding
    commands: Commands = ()
    private: bool = False  # no external request is allowed in this turn
    local_only: bool = False  # the text must not be sent externally: `private`, or from a child or guest
    asks_privacy: bool = False
    uses_private_next: bool = False
    asks_for_cloud: bool = False
    topics: frozenset[Topic] = frozenset()
    current_events: bool = False
    skill: str | None = None
    context_ids: tuple[str, ...] = ()  # the earlier turns that the request refers to, oldest first
    candidate_tools: tuple[str, ...] = ()  # the intent model's guesses for a request that is not a command
    unparsed: tuple[str, ...] = ()  # the clauses that `commands` do not cover

    @property
    def command_tool(self) -> str | None:
        return self.commands[0].tool if self.commands else None

    def get_command(self, call: ToolCall) -> Command:
        """Return the command that made `call`, with its hints, or a new one if an LLM made it."""
        command = Command(call.name, call.arguments)
        return replace(next((item for item in self.commands if item == command), command), is_doubtful=False)


@dataclass
class RoutePlanner:
    """Blocks for a few milliseconds. Used by both live turns and `hearth explain`."""

    embedding_model: EmbeddingModel
    classifier: SensitivityClassifier
    interpreter: Interpreter
    skills: SkillSet
    permissions: Permissions
    settings: Settings

    def index_tools(self, tools: Sequence[Tool]) -> None:
        """Build the router and tool selector from the skills and `tools`. Must precede the first request."""
        hints = [SkillHint(skill.name, skill.description, skill.examples) for skill in self.skills]
        standalone = [tool for tool in tools if not self.skills.get(tool.skill)]
        hints += [SkillHint(tool.skill, tool.spec.description, tool.examples) for tool in standalone]
        self._router = Router(self.embedding_model, hints, self.classifier)
        self._selector = ToolSelector(self.embedding_model, tools)
        self._tools = {tool.name: tool for tool in tools}
        self._built_in_skills = {tool.skill for tool in tools if tool.spec.built_in}

    def get_selector(self, tools: Sequence[Tool]) -> ToolSelector:
        """A device that connects per conversation may send a request before its tools are indexed."""
        selector = self._selector
        return selector if selector.has_tools(tools) else ToolSelector(self.embedding_model, tools)

    def plan_route(
        self, text: str, now: float, dialog: DialogState, caller: Caller, *, is_ringing: bool = False
    ) -> RoutePlan:
        encoding = self.embedding_model.encode_text(text)
        embedding, previous = encoding.embedding, dialog.get_recent_turn(now)
        decision = self._router.route_text(text, embedding, previous.routing if previous else None)
        question, command = (dialog.question, previous.command) if previous else (None, None)
        context = DialogContext(question, command, bool(previous), is_ringing)
        interpretation = self.interpreter.interpret_text(text, now, caller, context, encoding)
        commands = self._select_commands(interpretation, decision, caller, context)
        refers_back = interpretation.refers_back if commands else decision.refers_back
        referent = previous if refers_back else None
        requests_privacy = decision.keep_private or Command("keep_private") in commands
        topics = sorted(decision.topics & self.settings.privacy.effective_topics)
        local_only_causes = {
            "the person or device is local-only": caller.local_only,
            "privacy was asked for": requests_privacy or dialog.private_next,
            f"it is a sensitive matter ({', '.join(topics)})": topics,
            "it may be a request to forget": interpretation.candidate_tools[:1] == ("forget_last",),
            "it is an emergency": any(command.tool in EMERGENCY_TOOLS for command in commands),
            "its skill is local-only": self._needs_local_only_skill(text, embedding, decision),
            "it refers to a local-only turn": referent and referent.local_only,
        }
        private = any(local_only_causes.values())
        local_only_causes[f"a {caller.role} said it"] = is_local_only_role(self.settings, caller.role)
        cause = next((cause for cause, applies in local_only_causes.items() if applies), None)
        reason = "it is a command" if commands else decision.reason
        return RoutePlan(
            "command" if commands else decision.route,
            f"{reason}; it stays in the house because {cause}" if cause else reason,
            embedding,
            commands,
            private=private,
            local_only=bool(cause),
            asks_privacy=requests_privacy,
            uses_private_next=dialog.private_next,
            asks_for_cloud=decision.asks_for_cloud,
            topics=decision.topics,
            current_events=decision.current_events,
            skill=None if commands else decision.skill,
            context_ids=referent.turn_ids[-MAX_CONTEXT_TURNS:] if referent else (),
            candidate_tools=interpretation.candidate_tools,
            unparsed=interpretation.unparsed if commands else (),
        )

    def is_private(self, text: str) -> bool:
        """Classify text that has no data labels yet."""
        topics = self.settings.privacy.effective_topics
        return asks_privacy(text) or bool(self.classifier.classify_text(text) & topics)

    def _select_commands(
        self, interpretation: Interpretation, decision: RouteDecision, caller: Caller, context: DialogContext
    ) -> Commands:
        """Return no commands if another route serves the request better."""
        commands, skill = interpretation.commands, self.skills.get(decision.skill)
        has_cloud = self.settings.cloud and self.permissions.may_use_cloud(caller)
        if interpretation.unparsed and has_cloud:
            return ()
        if interpretation.is_exact or not commands:
            return commands
        # The intent model knows only the built-in tools, so the owner's skills and tools take precedence.
        is_custom = decision.skill and not (
            skill.built_in if skill else decision.skill in self._built_in_skills
        )
        if is_custom or decision.asks_for_cloud or decision.asks_for_search:
            return ()
        # Only an LLM can resolve a reference to a turn that ran no tool: "and tomorrow?", "note that down".
        if decision.refers_back and not context.previous and (has_cloud or is_read_tool(commands[0].tool)):
            return ()
        if decision.is_statement:
            is_fact = commands[0].is_doubtful or not commands[0].tool.startswith(STATEMENT_ACTIONS)
            return () if is_fact else mark_doubtful(commands)
        return commands

    def _needs_local_only_skill(self, text: str, embedding: Embedding, decision: RouteDecision) -> bool:
        """The router reports only close matches, so also check skill names and the top-ranked tool."""
        if not self.skills.local_only_names or decision.route != "tools":
            return False
        words, tools = set(WORD.findall(text.lower())), self._tools
        for skill in filter(self.skills.is_local_only, self.skills):
            if skill.name == decision.skill or words >= set(WORD.findall(skill.name)):
                return True
        ranked = self._selector.rank_tools(text, embedding, tools)
        return bool(ranked) and self.skills.is_local_only(tools[ranked[0]])
