"""Builds confirmation prompts and parses their answers. Only the next turn can answer."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from gateway.agent.dialog import PendingConfirmation
from gateway.agent.turn_context import ToolRequest, TurnContext
from gateway.core.declarations import Json
from gateway.locales import LANGUAGES
from gateway.locales.normalization import WORD, normalize_transcript, to_simplified
from gateway.memory.conversation_store import compute_digest
from gateway.tools.door_pin import MIN_PIN_DIGITS
from gateway.tools.response_formatter import FORMATTERS
from gateway.tools.tool import Arguments, Tool, ToolContext

SPOKEN_BYTES_PER_SECOND = 14  # estimates playback time, after which the timeout starts
MAX_EXTENSION_SECONDS = 120  # for this long after the deadline, an answer is reported as late
MAX_PROMPT_CHARS = 1500  # a listener cannot verify a longer prompt
MAX_ANSWER_CHARS = 100
_DIGITS = {word: digit for language in LANGUAGES.values() for word, digit in language.digits.items()}
_REPEATS = {word: count for language in LANGUAGES.values() for word, count in language.repeats.items()}


@dataclass(frozen=True, slots=True)
class ConfirmationAnswer:
    turn_id: str  # the turn that requested confirmation
    kind: Literal["yes", "no", "late"]
    pin: str | None = field(default=None, repr=False)


async def build_confirmation_prompt(
    calls: Sequence[tuple[Tool, Arguments]], context: ToolContext, *, requires_pin: bool
) -> str:
    """The question comes last, so a user who answers it has heard every argument."""
    language = LANGUAGES[context.caller.language]
    descriptions = [await describe_call(tool, arguments, context) for tool, arguments in calls]
    actions = language.phrases["and"].join(descriptions)
    # The TTS text filter drops markup and shortens URLs, which could hide part of an argument.
    symbols = "(?i)" + "|".join(map(re.escape, language.symbols))
    actions = re.sub(symbols, lambda match: f" {language.symbols[match[0].lower()]} ", actions)
    template = language.phrases["about_to_with_pin" if requires_pin else "about_to"]
    return template.format(actions=" ".join(actions.split()).removesuffix("."))  # "at 7 a.m."


def build_transcript_prompt(turn: TurnContext) -> str:
    """Asks whether the user said `turn.text`. Unlike a description of the calls, it also suits a read."""
    return FORMATTERS[turn.caller.language].render_text("did_you_mean", text=turn.text.rstrip(".?!。？！"))


async def describe_call(tool: Tool, arguments: Arguments, context: ToolContext) -> str:
    if tool.describe_call:
        text = tool.describe_call(arguments, context)
        return text if isinstance(text, str) else await text
    language = LANGUAGES[context.caller.language]
    action = language.phrases["use_tool"].format(tool=format_tool_name(tool.name))
    if not arguments:
        return action
    return language.phrases["with_arguments"].format(action=action, arguments=_format_value(arguments))


def format_tool_name(name: str) -> str:
    return re.sub(r"[_-]+", " ", name)


def _format_value(value: Json) -> str:
    if isinstance(value, dict):
        return "; ".join(f"{key.replace('_', ' ')}: {_format_value(item)}" for key, item in value.items())
    if isinstance(value, list):
        return ", ".join(map(_format_value, value))
    if isinstance(value, str):  # non-printable characters are spelled out
        chars = (char if char.isprintable() or char.isspace() else f" U+{ord(char):X} " for char in value)
        return "".join(chars)
    return json.dumps(value)


def create_confirmation(request: ToolRequest, reply: str, deadline: float) -> PendingConfirmation | None:
    """`deadline` is extended by the playback time of `reply`.

    Returns None if the delivered `reply` lacks the prompt, for example because of an unclosed tag.
    """
    delivered, prompt = ("".join(filter(str.isalnum, text)) for text in (reply, request.final_message))
    if not delivered.endswith(prompt):
        return None
    deadline += len(reply.encode()) / SPOKEN_BYTES_PER_SECOND
    max_deadline = deadline + MAX_EXTENSION_SECONDS
    return PendingConfirmation(request.turn.id, request, compute_digest(reply), deadline, max_deadline)


def parse_answer(turn: TurnContext, pending: PendingConfirmation | None) -> ConfirmationAnswer | None:
    """None if `turn` does not answer `pending`. The deadline applies to the start of speech."""
    if not pending or turn.started_at > pending.max_deadline or len(turn.text) >= MAX_ANSWER_CHARS:
        return None
    # If the client's history ends with a different reply, it belongs to another conversation.
    client_replies = [message.text for message in turn.client_history if message.role == "assistant"]
    if client_replies and compute_digest(client_replies[-1]) != pending.reply_digest:
        return None
    normalized = normalize_transcript(to_simplified(turn.text))
    answers = [language.answers for language in LANGUAGES.values()]
    pin = parse_pin(turn.text) if pending.request.requires_pin else None
    is_question = turn.text.endswith(("?", "？"))
    if pin or (not is_question and any(patterns.yes.fullmatch(normalized) for patterns in answers)):
        is_late = turn.started_at > pending.deadline
        return ConfirmationAnswer(pending.turn_id, "late" if is_late else "yes", pin)
    if any(patterns.no.fullmatch(normalized) for patterns in answers):
        return ConfirmationAnswer(pending.turn_id, "no")
    return None


def parse_pin(text: str) -> str | None:
    """The digits of "4821", "it's four eight two one", "forty eight twenty one" or 四八二幺."""
    groups: list[str] = []
    repeat_count, follows_tens = 1, False
    for word in WORD.findall(to_simplified(text).lower().replace("〇", "零")):
        digits = word if word.isascii() and word.isdigit() else _DIGITS.get(word)
        if digits and follows_tens and len(digits) == 1 and digits != "0":
            groups[-1] = groups[-1][0] + digits
        elif digits:
            groups.append(digits * repeat_count)
        follows_tens = bool(digits and word.isalpha() and len(digits) == 2 and int(digits) >= 20)
        repeat_count = _REPEATS.get(word, 1)
    pin = "".join(groups)
    return pin if len(pin) >= MIN_PIN_DIGITS else None
