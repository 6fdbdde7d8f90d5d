"""Matches requests to set a reminder."""

from dataclasses import dataclass, replace

from gateway.features.scheduling.intents.arguments import update_command
from gateway.features.scheduling.intents.due_times import DueTimeParser, join_expressions, split_times
from gateway.features.scheduling.intents.reminder_text import ReminderParts, split_reminder
from gateway.features.scheduling.tools.due_times import has_due_time
from gateway.locales import extract_content_words
from gateway.nlu.command import Command, PendingQuestion, build_command
from gateway.nlu.frames import IntentFrame
from gateway.nlu.intents import Amendment, IntentMatcher, MatchResult, Utterance
from gateway.nlu.time_expressions import remove_expressions


@dataclass(frozen=True)
class ReminderMatcher(IntentMatcher):
    position = 40
    tools = ("set_reminder",)

    times: DueTimeParser

    def match_request(self, utterance: Utterance) -> list[Command] | None:
        if not utterance.has_match("reminder_keyword"):
            return None
        grammar, (rest, expressions) = utterance.grammar, split_times(utterance)
        is_request = (
            grammar.match_pattern("set_reminder", rest)
            or (expressions and grammar.match_pattern("timed_reminder", rest))
            or utterance.match_recipient("remind_named", rest)
        )
        return self._parse_reminders(utterance) if is_request else None

    def resolve_frame(self, utterance: Utterance) -> MatchResult:
        try:
            return self._parse_reminders(utterance)
        except ValueError:  # a time such as 25:70
            return Command("set_reminder")

    def fill_slot(self, utterance: Utterance, pending: PendingQuestion) -> MatchResult:
        command = pending.command
        if pending.question.name != "ask_subject":
            return self.times.amend_times(utterance, command)
        if not has_due_time(command.arguments) and (commands := self.times.amend_times(utterance, command)):
            return commands
        request = _complete_request(utterance)
        parts = split_reminder(request, has_time=has_due_time(command.arguments))
        return self._apply_parts(request, command, parts) if parts.text else None

    def amend_command(self, fragment: Utterance, command: Command, kind: Amendment) -> MatchResult:
        if commands := self.times.amend_times(fragment, command):
            return commands
        request = _complete_request(fragment)
        parts = split_reminder(request)
        rest = remove_expressions(request.normalized, parts.expressions, request.grammar)
        # Any phrase could be a subject, so it needs a marker such as "to", or the verb of the old subject.
        words, old_words = (
            extract_content_words(parts.text),
            extract_content_words(command.arguments.get("text", "")),
        )
        is_parallel = kind == "correction" and words and words[0] in old_words[:1] and not parts.expressions
        if not parts.text or not (is_parallel or request.grammar.match_pattern("reminder_fragment", rest)):
            return None
        return self._apply_parts(request, command, parts)

    def _parse_reminders(self, utterance: Utterance) -> list[Command]:
        parts = split_reminder(utterance)
        if utterance.grammar.has_match("recall_question", parts.text.lower()) and not parts.expressions:
            return []  # "remind me who wrote Emma"
        command = build_command("set_reminder", text=parts.text, person=parts.person)
        return self.times.add_times(utterance, command, parts.expressions, parts.is_complete)

    def _apply_parts(self, request: Utterance, command: Command, parts: ReminderParts) -> MatchResult:
        """Give `command` the text of `parts`, and their time if they have one."""
        command = update_command(command, text=parts.text)
        if not parts.is_complete:
            return self.times.add_times(request, command, parts.expressions, is_complete=False)
        words = join_expressions(request, parts.expressions)
        return self.times.amend_times(request.replace_text(words), command) if words else command


def _complete_request(fragment: Utterance) -> Utterance:
    """Prefix "remind me", so that the fragment parses like a whole request."""
    grammar = fragment.grammar
    text = grammar.remove_matches("reminder_fragment_edge", fragment.normalized)
    normalized = grammar.join_words(grammar.tables["prompts"]["remind"], text)
    return replace(fragment, normalized=normalized, frame=IntentFrame(None))
