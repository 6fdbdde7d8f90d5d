"""Matches requests to list, delete and restore memories, and to search documents."""

from gateway.memory.text_analysis import extract_terms
from gateway.nlu.command import Command
from gateway.nlu.grammar import GRAMMARS, Grammar
from gateway.nlu.intents import IntentMatcher, Utterance

# In order of precedence. Each is also the name of its patterns.
_TEMPLATE_TOOLS = (
    "search_documents", "tell_memories", "forget_last", "forget_everything", "set_retention", "forget_about",
    "restore_memory",
)  # fmt: skip


class MemoryCommandMatcher(IntentMatcher):
    position = 2
    tools = ("tell_memories", "forget_last")

    def match_request(self, utterance: Utterance) -> Command | None:
        """Tries every grammar, because a topic may be in another script than the request."""
        for grammar in GRAMMARS.values():
            if grammar.has_match("memory_keyword", utterance.normalized):
                for tool in _TEMPLATE_TOOLS:
                    if match := grammar.match_pattern(tool, utterance.normalized):
                        return _build_command(utterance, grammar, tool, match.groupdict())
        return None

    def resolve_frame(self, utterance: Utterance) -> Command | None:
        match = utterance.grammar.patterns["memory_named_topic"][0].search(utterance.normalized)
        if utterance.frame.tool == "tell_memories":
            return None if match else Command("tell_memories")  # memory retrieval answers for a topic
        refers_back = utterance.has_match("memory_back_reference")
        topics = [match["topic"]] if match else [] if refers_back else utterance.list_slot_values("text")
        if topics:
            return _build_command(utterance, utterance.grammar, "forget_about", {"topic": topics[0]})
        return Command("forget_last", is_doubtful=not refers_back)


def _build_command(
    utterance: Utterance, grammar: Grammar, tool: str, groups: dict[str, str]
) -> Command | None:
    if "days" in groups:
        return Command(tool, {"days": int(groups["days"])})
    if "query" in groups:
        return Command(tool, {"query": utterance.restore_spelling(groups["query"])})
    if "topic" not in groups:
        return Command(tool)
    topic = utterance.restore_spelling(groups["topic"])
    has_second_clause = "unmarked" in groups and "," in topic  # "forget the joke, tell me a story"
    if has_second_clause or grammar.has_match("memory_other_object", utterance.normalized):
        return None
    return Command(tool, {"topic": topic}) if extract_terms(topic) else None  # "forget about it" has no terms
