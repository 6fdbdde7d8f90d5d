"""Parses an utterance that depends on the previous command: a reference, a correction or an addition."""

import re
from dataclasses import dataclass, replace
from functools import partial

from gateway.locales.normalization import fold_case
from gateway.nlu.command import (
    RETRACT,
    STOP,
    UNDO,
    UNDO_LAST,
    Command,
    Commands,
    DialogContext,
    Interpretation,
    PendingQuestion,
    PreviousCommand,
    mark_doubtful,
)
from gateway.nlu.frame_guard import is_read_tool, is_removal_tool
from gateway.nlu.intents import Utterance
from gateway.nlu.proposals import find_proposal
from gateway.nlu.request_parser import RequestParser

_LABEL_ARGUMENTS = ("name", "text", "title")


@dataclass(frozen=True)
class FollowUpParser:
    """`request` is `utterance` without its opening connectives, such as "no" or "and"."""

    parser: RequestParser

    def match_follow_up(self, utterance: Utterance, request: Utterance, context: DialogContext) -> Commands:
        if not (previous := context.previous):
            return ()
        if commands := _match_reversal(request, previous):
            return commands
        # Without its "and", "and at eight" would move the previous alarm.
        is_added_time = not previous.is_interrupted and utterance.has_match("added_time")
        if is_added_time and (commands := self._match_addition(utterance, previous, context)):
            return commands
        if not context.is_ringing and (commands := self.parser.match_reference(request, previous)):
            return (UNDO_LAST, *commands) if _replaces_write(utterance, commands, previous) else commands
        if previous.is_interrupted:
            return ()
        return self._match_correction(utterance, previous) or self._match_addition(
            utterance, previous, context
        )

    def match_earlier(self, utterance: Utterance, request: Utterance, earlier: PreviousCommand) -> Commands:
        """Match a reference or a correction. An addition continues only the latest command."""
        if commands := self.parser.match_reference(request, earlier):
            return commands
        commands = () if earlier.is_interrupted else self._match_correction(utterance, earlier)
        # A bare "no" may reject the answer of the read instead.
        is_marked = utterance.has_match("proposal_marker") or utterance.has_match("explicit_correction")
        return commands if is_marked else mark_doubtful(commands)

    def match_restatement(
        self, utterance: Utterance, request: Utterance, commands: Commands, previous: PreviousCommand
    ) -> Commands:
        """Return the commands that replace the previous write: "no, I said set an alarm for eight"."""
        if not _replaces_write(utterance, commands, previous):
            return ()
        slots = request.text_frame.slots if request.text_frame else ()
        is_same_tool = [command.tool for command in commands] == [previous.command.tool]
        # If only a time is given, the rest is kept: "eight" stays in the original's half of the day.
        if is_same_tool and [slot.name for slot in slots] == ["time"]:
            fragment = request.slice_text(slice(slots[0].start, slots[0].end))
            commands = self.parser.amend_command(fragment, previous.command, "correction") or commands
        return (UNDO_LAST, *commands)

    def match_proposal(
        self,
        utterance: Utterance,
        standalone: Interpretation,
        pending: PendingQuestion | None,
        previous: PreviousCommand | None,
    ) -> Commands:
        """Answer `pending`, or amend the previous write, with the only value in `utterance`.

        `standalone` is the parse of `utterance` without context. It takes precedence if it is certain.
        """
        is_amendable = previous and previous.has_written and not is_removal_tool(previous.command.tool)
        if not (pending or is_amendable) or not (proposal := find_proposal(utterance)):
            return ()
        is_fragment = proposal.is_plain and not utterance.has_match("hub_request")
        if _is_complete_request(standalone) or (standalone.commands and not is_fragment):
            return ()
        if pending:
            answer = self.parser.fill_slot(proposal.value, pending)
            commands = complete_question(answer, pending, previous) if answer else ()
            return commands if proposal.is_plain else mark_doubtful(commands)
        assert previous
        commands = self.parser.amend_command(proposal.value, previous.command, proposal.kind)
        if commands in ((), (previous.command,)):
            return ()
        if proposal.kind == "correction":
            commands = (UNDO_LAST, *commands)
        is_certain = proposal.is_plain and proposal.is_marked and not commands[-1].is_doubtful
        return commands if is_certain else mark_doubtful(commands)

    def _match_correction(self, utterance: Utterance, previous: PreviousCommand) -> Commands:
        correction = utterance.remove_affixes("correction_affix")
        commands = _substitute_label_words(utterance, previous.command)
        if not commands and correction is not utterance and not correction.has_match("request_start"):
            amend = partial(self.parser.amend_command, command=previous.command, kind="correction")
            commands = amend(correction) or amend(correction.remove_affixes("rejected_value"))
        return (UNDO_LAST, *commands) if commands and previous.has_written else commands

    def _match_addition(
        self, utterance: Utterance, previous: PreviousCommand, context: DialogContext
    ) -> Commands:
        addition, tool = utterance.remove_affixes("addition_affix"), previous.command.tool
        # These need no marker: "in grams?" after a read, or "jam" after adding to a list.
        is_open = (
            is_read_tool(tool) or tool.startswith("add_") or context.pending or addition.has_match("another")
        )
        if not addition.normalized or (addition is utterance and not is_open):
            return ()
        if previous.has_written and utterance.has_match("replacement"):  # "how about seven instead"
            return ()
        # After a marker, a verb may start a value: "and call the plumber", for the to-do list.
        is_request = addition.has_match("request_start" if addition is utterance else "hub_request")
        if is_request or (addition.has_match("request_start") and self.parser.match_templates(addition)):
            return ()
        return self.parser.amend_command(addition, previous.command, "addition")


def complete_question(
    answer: Commands, pending: PendingQuestion, previous: PreviousCommand | None
) -> Commands:
    """If a correction asked the question, the write that it replaces has not been reverted yet."""
    is_correction = previous and previous.has_written and previous.command == pending.command
    return ((UNDO_LAST,) if is_correction else ()) + answer + pending.deferred


def _match_reversal(request: Utterance, previous: PreviousCommand) -> Commands:
    """Match a request to revert the previous write ("my mistake, keep it"), or to revert an undo."""
    clause, is_removal = request.remove_affixes("lead_in"), is_removal_tool(previous.command.tool)
    if clause is not request and request.has_match("request_start"):  # it retracts its own first clause
        return ()
    if previous.is_reverted and clause.match_slots("redo") is not None:
        return (STOP,) if is_removal else (previous.command,)
    if not previous.has_written:
        return ()
    if clause.match_slots("undo") is not None or (is_removal and clause.match_slots("regret") is not None):
        return (UNDO,)
    return (RETRACT,) if clause.match_slots("retraction") is not None else ()


def _substitute_label_words(utterance: Utterance, command: Command) -> Commands:
    """Replace the rejected words in the label of `command`: "no, not Mum, Dad"."""
    if not (match := utterance.grammar.match_pattern("substitution", fold_case(utterance.text))):
        return ()
    has_number = partial(utterance.grammar.has_match, "proposed_number")
    if has_number(match["new"]) and not has_number(match["old"]):  # "not pasta, rice for 12 minutes"
        return ()
    # A Latin word may have an inflection. Han text has no word boundaries.
    rejected = re.compile(rf"(?<![a-z]){re.escape(match['old'])}[a-z]?(?![a-z])", re.IGNORECASE)
    for name in _LABEL_ARGUMENTS:
        if found := rejected.search(label := command.arguments.get(name, "")):
            label = label[: found.start()] + utterance.restore_spelling(match["new"]) + label[found.end() :]
            return (replace(command, arguments={**command.arguments, name: label}),)
    return ()


def _is_complete_request(result: Interpretation) -> bool:
    """True for an exact match, and for a write that the intent model is confident of."""
    return any(
        result.is_exact or not (command.is_doubtful or is_read_tool(command.tool))
        for command in result.commands
    )


def _replaces_write(utterance: Utterance, commands: Commands, previous: PreviousCommand) -> bool:
    if not (previous.has_written and commands and utterance.has_match("rejection")):
        return False
    return _get_action(commands[0]) == _get_action(previous.command) and not commands[0].is_doubtful


def _get_action(command: Command) -> str:
    return command.tool.partition("_")[0]
