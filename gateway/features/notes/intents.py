"""Matches requests to save, read and delete notes."""

from collections.abc import Sequence
from dataclasses import replace

from gateway.locales.normalization import fold_case
from gateway.memory.text_analysis import collapse_spaces, extract_terms
from gateway.nlu.command import Command, PendingQuestion, PreviousCommand, build_command
from gateway.nlu.grammar import GRAMMARS, Grammar
from gateway.nlu.intents import Amendment, IntentMatcher, Utterance


class NoteMatcher(IntentMatcher):
    position = 4  # early, because a note may quote another request
    tools = ("save_note", "search_notes", "delete_note")

    def match_request(self, utterance: Utterance) -> Command | None:
        if command := _parse_save(utterance, "note_save"):
            return command
        if not utterance.has_match("note_keyword"):
            return None
        if (slots := utterance.match_slots("note_search")) is not None:
            query = utterance.restore_spelling(slots.get("query"))
            return build_command("search_notes", query=query, limit=1 if "single" in slots else None)
        return _parse_delete(utterance) if utterance.match_slots("note_delete") is not None else None

    def resolve_frame(self, utterance: Utterance) -> Command | None:
        if utterance.frame.tool == "save_note":
            return _parse_save(utterance, "note_save_cue")
        if utterance.frame.tool == "delete_note":
            command = _parse_delete(utterance)
            return command if utterance.has_match("note_keyword") else replace(command, is_doubtful=True)
        if utterance.has_match("note_summary"):  # an LLM's task
            return None
        query = _extract_query(utterance)
        if not utterance.has_match("note_keyword"):  # "where did we put the spare key"
            return build_command("search_notes", query=query or utterance.text)
        is_single = not query and utterance.has_match("note_newest") and not utterance.has_match("note_all")
        return build_command("search_notes", query=query, limit=1 if is_single else None)

    def match_choice(self, utterance: Utterance, pending: PendingQuestion) -> Command | None:
        if not (options := pending.question.options):
            return None
        if slots := utterance.match_slots("choice_position"):
            return _select_note(options, slots["position"], utterance.grammar)
        if utterance.has_match("note_all"):
            return Command("delete_note", {**pending.command.arguments, "all": True})
        terms = set(extract_terms(utterance.normalized))
        scores = [len(terms.intersection(extract_terms(option))) for option in options]
        if scores.count(max(scores)) > 1:
            return None
        return build_command("delete_note", query=options[scores.index(max(scores))])

    def fill_slot(self, utterance: Utterance, pending: PendingQuestion) -> Command | None:
        if pending.question.name == "ask_note_text":
            return build_command("save_note", text=utterance.text.strip())
        if pending.question.name != "ask_note" or utterance.frame.tool not in (None, *self.tools):
            return None
        command = _parse_delete(utterance)
        return command if command.arguments else build_command("delete_note", query=utterance.text)

    def match_reference(self, utterance: Utterance, previous: PreviousCommand) -> Command | None:
        texts, slots = previous.referent.get("texts", ()), utterance.match_slots("note_reference")
        if slots is None or not texts:
            return None
        if "position" in slots:
            return _select_note(texts, slots["position"], utterance.grammar)
        return build_command("delete_note", query=texts[0] if len(texts) == 1 else None)

    def amend_command(self, fragment: Utterance, command: Command, kind: Amendment) -> Command | None:
        """Replace the only number of a note: "no, level four"."""
        text, slots = command.arguments.get("text", ""), fragment.match_slots("note_correction")
        values = list(fragment.grammar.patterns["note_value"][0].finditer(fold_case(text)))
        if kind != "correction" or not slots or len(values) != 1:
            return None
        if not set(extract_terms(slots.get("context", ""))).issubset(extract_terms(text)):
            return None
        start, end = values[0].span()
        return build_command("save_note", text=text[:start] + slots["value"] + text[end:])


def _parse_save(utterance: Utterance, pattern_name: str) -> Command | None:
    """Cuts the note out of the original text. Tries every grammar, because a note may mix scripts."""
    text = collapse_spaces(utterance.text)
    for grammar in GRAMMARS.values():
        folded = grammar.patterns["note_ending"][0].sub("", fold_case(text))
        if grammar.has_match("note_request_lead", folded):  # the question mark is not part of the note
            folded = folded.rstrip("?？")
        if not (match := grammar.match_pattern(pattern_name, folded)):
            continue
        opening = folded[: match.start("text")]
        is_question = folded.endswith(("?", "？")) and grammar.has_match("note_recollection", opening)
        if is_question or grammar.has_match("note_excluded", folded):  # "remember that film we saw?"
            return None
        is_vague = grammar.match_pattern("vague", match["text"])  # "make a note of something"
        return build_command("save_note", text="" if is_vague else text[slice(*match.span("text"))])
    return None


def _parse_delete(utterance: Utterance) -> Command:
    query = _extract_query(utterance)
    position = 1 if utterance.has_match("note_newest") else -1 if utterance.has_match("note_oldest") else None
    selects_all = not position and utterance.has_match("note_all")
    command = build_command("delete_note", query=query, position=None if query else position, all=selects_all)
    return replace(command, is_doubtful=selects_all)


def _extract_query(utterance: Utterance) -> str:
    matches = (pattern.search(utterance.normalized) for pattern in utterance.grammar.patterns["note_query"])
    queries = [match["query"] for match in matches if match]
    if not (
        utterance.has_match("note_newest") or utterance.has_match("note_oldest")
    ):  # may be tagged as text
        queries += utterance.list_slot_values("text")
    return utterance.restore_spelling(next(filter(extract_terms, queries), ""))


def _select_note(texts: Sequence[str], position_word: str, grammar: Grammar) -> Command | None:
    position = grammar.tables["choice_positions"][position_word]
    return (
        build_command("delete_note", query=texts[position - (position > 0)])
        if position <= len(texts)
        else None
    )
