"""Parses a sentence that may hold self-corrections and several requests."""

from dataclasses import dataclass, replace

from gateway.locales.normalization import WORD, fold_case
from gateway.nlu.clauses import split_clauses
from gateway.nlu.command import STOP, Command, Commands, Interpretation, PreviousCommand, mark_doubtful
from gateway.nlu.corrections import MAX_CORRECTIONS, Correction, find_corrections
from gateway.nlu.intents import Utterance
from gateway.nlu.request_parser import RequestParser


@dataclass(frozen=True)
class SentenceParser:
    parser: RequestParser

    def parse_sentence(self, sentence: Utterance, depth: int = 0) -> Interpretation:
        corrections = list(find_corrections(fold_case(sentence.text), sentence.grammar))
        for correction in corrections if depth < MAX_CORRECTIONS else ():
            if commands := self._apply_correction(sentence, correction, depth):
                return Interpretation(commands)
        result = self._parse_clauses(sentence)
        if any(correction.is_explicit for correction in corrections):
            return replace(result, commands=mark_doubtful(result.commands))
        return result

    def _apply_correction(self, sentence: Utterance, correction: Correction, depth: int) -> Commands:
        """The words before the marker are parsed recursively, and the repair changes their last command."""
        original = sentence.slice_text(slice(correction.marker_start))
        repair = sentence.slice_text(slice(correction.repair_start, None))
        *earlier, last = self.parse_sentence(original, depth + 1).commands or (None,)
        kept = tuple(filter(None, earlier))
        if not repair.normalized or repair.match_slots("retraction") is not None:
            is_retracted = last and (repair.normalized or correction.is_explicit)
            return (kept or (STOP,)) if is_retracted else ()
        is_request = repair.has_match("request_start") and repair.match_slots("modifier_clause") is None
        if last and not is_request and (amended := self.parser.amend_command(repair, last, "correction")):
            return kept + (mark_doubtful(amended) if last.is_doubtful else amended)
        if last and is_request and (referring := self.parser.match_reference(repair, PreviousCommand(last))):
            return kept + referring
        if is_request and (restated := self._parse_clauses(repair).commands):
            return kept + restated
        words, start = list(WORD.finditer(original.text)), correction.replaced_start
        if start is None and correction.is_explicit and words:  # assume that one word is replaced
            return mark_doubtful(self._parse_spliced(sentence, words[-1].start(), repair))
        # The repair must be about as long as what it replaces, or words of the request would be lost.
        if start is None or sum(word.start() >= start for word in words) > len(WORD.findall(repair.text)) + 1:
            return ()
        return self._parse_spliced(sentence, start, repair)

    def _parse_spliced(self, sentence: Utterance, start: int, repair: Utterance) -> Commands:
        return self._parse_clauses(sentence.replace_text(sentence.text[:start] + repair.text)).commands

    def _parse_clauses(self, sentence: Utterance) -> Interpretation:
        commands, unparsed = list[Command](), list[str]()
        ranges = split_clauses(fold_case(sentence.text), sentence.grammar)
        for clause in map(sentence.slice_text, ranges if len(ranges) > 1 else ()):
            if not (parsed := self._parse_clause(clause, commands[-1] if commands else None)):
                unparsed.append(clause.text)
            elif commands and commands[-1].tool == parsed[0].tool and not parsed[0].arguments:
                continue  # "set an alarm for seven and wake me up"
            elif commands and commands[-1] == Command(parsed[0].tool):
                commands[-1:] = parsed  # "check my calendar and tell me what's on tomorrow"
            else:
                commands += parsed
        if commands:
            return Interpretation(tuple(commands), unparsed=tuple(unparsed))
        if exact := self.parser.match_templates(sentence):
            return Interpretation(exact)
        return Interpretation(
            self.parser.resolve_frame(sentence) or self._skip_lead_in(sentence), is_exact=False
        )

    def _skip_lead_in(self, sentence: Utterance) -> Commands:
        """Parse the request after a reason, which may affect it: "early train, so alarm at five"."""
        request, frame = sentence.remove_affixes("lead_in"), sentence.frame
        if request is sentence or frame.tool or not frame.candidates or sentence.has_match("condition"):
            return ()
        commands = self._parse_clause(request, None)
        return mark_doubtful(commands) if commands and commands[0].tool in frame.candidates else ()

    def _parse_clause(self, clause: Utterance, previous: Command | None) -> Commands:
        parser = self.parser
        if previous and (commands := parser.match_reference(clause, PreviousCommand(previous))):
            return commands
        is_elliptical = not clause.has_match("hub_request") and not clause.has_match("question")
        if previous and is_elliptical and (commands := parser.amend_command(clause, previous, "addition")):
            return commands
        return parser.match_templates(clause) or parser.resolve_frame(clause)
