"""Permission rules for tool calls, by role, risk level and data labels, and their name patterns. No I/O."""

import difflib
import json
import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Literal

from gateway.core.errors import AdminError, ErrorCode
from gateway.core.settings import Settings
from gateway.core.settings.tools import Risk, RolePermissions
from gateway.fleet.arguments import Role
from gateway.fleet.device_registry import Caller
from gateway.locales import LANGUAGES, extract_content_words
from gateway.locales.normalization import normalize_transcript
from gateway.privacy.policy import is_local_only_role
from gateway.tools.tool import Arguments, Tool, ToolContext

Action = Literal["run", "confirm", "pin", "approve", "deny", "invalid"]

TRUST_LEVELS: dict[Role, int] = {"guest": 0, "child": 1, "member": 2, "owner": 3}
TYPO_SIMILARITY = 0.8
# Literal names under these keys must exist. Other keys may name tools of a device added later.
STRICT_KEYS = ("privacy.local_only_skills", "tools.enable")


@dataclass(frozen=True, slots=True)
class PermissionDecision:
    action: Action
    reason: str
    spoken_message: str = ""  # replaces the generic denial message

    @property
    def needs_confirmation(self) -> bool:
        return self.action in ("confirm", "pin")


def normalize_name(name: str) -> str:
    """Settings may write the skill web-search as "Web search" or "web_search"."""
    return re.sub(r"[\s_-]+", "_", name.strip().casefold())


def matches_name(name: str, patterns: Iterable[str]) -> bool:
    return any(fnmatchcase(normalize_name(name), normalize_name(pattern)) for pattern in patterns)


def matches_tool(tool: Tool, patterns: Collection[str]) -> bool:
    return matches_name(tool.name, patterns) or matches_name(tool.skill, patterns)


def check_names(settings: Settings, names: Collection[str], prefixes: Collection[str]) -> list[str]:
    """Raises AdminError for a misspelled name in `settings`. Returns a warning for each with no match yet.

    `names` are the known skills and tools. `prefixes` are the names of devices and MCP servers, whose tools
    are unknown until they connect.
    """
    patterns: dict[str, Collection[str]] = {
        "privacy.local_only_skills": settings.privacy.local_only_skills,
        "tools.enable": settings.tools.enable,
        "tools.risk": settings.tools.risk,
    }
    for role, permissions in settings.roles:
        patterns |= {f"roles.{role}.allow": permissions.allow, f"roles.{role}.deny": permissions.deny}
    valid, warnings = sorted({*names, *prefixes}), []
    tool_prefixes = tuple(f"{normalize_name(name)}_" for name in prefixes)
    entries = [(key, pattern) for key, values in patterns.items() for pattern in values]
    for key, pattern in entries:
        has_prefix = normalize_name(pattern).startswith(tool_prefixes)
        if has_prefix or any(matches_name(name, [pattern]) for name in valid):
            continue
        message = f"{key}: no skill, tool, device or MCP server matches {pattern!r}."
        similar = difflib.get_close_matches(pattern.lower(), valid, 1, TYPO_SIMILARITY)
        if "*" in pattern or not (similar or key in STRICT_KEYS):
            warnings.append(message)
            continue
        hint = f"Did you mean {similar[0]!r}?" if similar else "For a device's tool, add the device first."
        raise AdminError(f"{message} {hint} Valid names: {', '.join(valid)}.")
    return warnings


class Permissions:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings

    def may_use_cloud(self, caller: Caller) -> bool:
        granted = self._get_role_permissions(caller).cloud
        return TRUST_LEVELS[caller.role] >= TRUST_LEVELS["member"] if granted is None else granted

    def get_risk(self, tool: Tool) -> Risk:
        """Precedence: the setting for the tool, the setting for its skill, the tool's default."""
        return self._get_configured_risk(tool) or tool.risk

    def get_denial_reason(self, tool: Tool, caller: Caller) -> str | None:
        permissions = self._get_role_permissions(caller)
        is_trusted = TRUST_LEVELS[caller.role] >= TRUST_LEVELS[tool.min_role]
        if tool.owner not in (None, caller.owner_id):
            return "it belongs to someone else"
        if matches_tool(tool, permissions.deny) or not (is_trusted or matches_tool(tool, permissions.allow)):
            return f"a {caller.role} may not use it"
        if self.get_risk(tool) == "high" and not matches_tool(tool, self._settings.tools.enable):
            return "it is high-risk, and the owner has not enabled it"
        return None

    def evaluate_call(
        self, tool: Tool, arguments: Arguments, context: ToolContext, *, has_pii: bool
    ) -> PermissionDecision:
        """`has_pii` is whether `arguments` contain a value that would be redacted."""
        caller = context.caller
        if denial_reason := self.get_denial_reason(tool, caller):
            return PermissionDecision("deny", denial_reason)
        if tool.destination and (context.private or caller.local_only):
            return PermissionDecision("deny", "this turn must stay in the house")
        sends_text = bool(tool.destination) and _has_text(tool, arguments)
        is_granted = matches_tool(tool, self._get_role_permissions(caller).allow)
        if sends_text and is_local_only_role(self._settings, caller.role) and not is_granted:
            spoken = LANGUAGES[caller.language].get_error_message(ErrorCode.KEPT_PRIVATE)
            return PermissionDecision("deny", f"what a {caller.role} says must stay in the house", spoken)
        risk = self.get_risk(tool)
        if risk == "high":
            return PermissionDecision("approve", "it is high-risk")
        if tool.grants_entry and not tool.grants_entry(arguments):
            risk = self._get_configured_risk(tool) or "low"
        elif tool.grants_entry and not caller.person:
            return PermissionDecision("pin", "it opens a door for an unidentified speaker")
        if risk == "medium":
            return PermissionDecision("confirm", "it is medium-risk")
        has_effect = bool(tool.destination) or not tool.read_only
        if has_effect and context.labels.untrusted and not _saves_fetched_page(tool, context):
            return PermissionDecision("confirm", "outside content is in the prompt")
        if has_pii or (sends_text and context.labels.local_only):
            return PermissionDecision("confirm", "private details would leave the house")
        if has_effect and not tool.saves_notes and _is_from_memory(arguments, context):
            return PermissionDecision("confirm", "its target came from memory")
        return PermissionDecision("run", "it is low-risk")

    def _get_configured_risk(self, tool: Tool) -> Risk | None:
        table = {normalize_name(pattern): risk for pattern, risk in self._settings.tools.risk.items()}
        matched = (risk for pattern, risk in table.items() if matches_tool(tool, [pattern]))
        return table.get(normalize_name(tool.name)) or next(matched, None)

    def _get_role_permissions(self, caller: Caller) -> RolePermissions:
        permissions: RolePermissions = getattr(self._settings.roles, caller.role)
        return permissions


def _has_text(tool: Tool, arguments: Arguments) -> bool:
    """A number is not text, and nor is an enum member or a date that a built-in tool parses."""
    schemas = tool.spec.parameters.get("properties", {}) if tool.spec.built_in else {}
    closed = {name for name, schema in schemas.items() if "enum" in schema or schema.get("format") == "date"}
    return any(
        value and not isinstance(value, int | float)
        for name, value in arguments.items()
        if name not in closed
    )


def _saves_fetched_page(tool: Tool, context: ToolContext) -> bool:
    text = normalize_transcript(context.user_text)
    is_requested = any(language.answers.asks_to_save.search(text) for language in LANGUAGES.values())
    return tool.saves_notes and context.has_unsaved_fetch and is_requested


def _is_from_memory(arguments: Arguments, context: ToolContext) -> bool:
    words = set(extract_content_words(json.dumps(list(arguments.values()), ensure_ascii=False)))
    words.intersection_update(extract_content_words(context.retrieved_text))
    return not words.issubset(extract_content_words(context.user_text))
