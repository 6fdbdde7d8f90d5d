"""Routes a turn to chat or tools, and detects privacy requests and sensitive topics."""

from dataclasses import dataclass, replace
from typing import Literal

from gateway.core.resources import RESOURCE_DIRECTORY
from gateway.llm.embedding_model import EmbeddingModel
from gateway.locales.normalization import normalize_text
from gateway.locales.routing_patterns import PATTERNS
from gateway.memory.classification import states_fact
from gateway.memory.records import Embedding
from gateway.nlu.routing import follow_up
from gateway.nlu.routing.classifier import RouteClassifier, RouteProbabilities
from gateway.nlu.routing.skill_index import SkillHint, SkillIndex, SkillMatch
from gateway.privacy.sensitivity.classifier import SensitivityClassifier, Topic

Route = Literal["chat", "tools"]

TOOLS_PROBABILITY_THRESHOLD = 0.5
CHAT_EXIT_THRESHOLD = 0.9  # tools probability at which a follow-up to chat switches route: "and the weather?"
CURRENT_EVENTS_RATIO = 0.4  # minimum P(current) / P(tools)
MAX_ROUTED_CHARS = 2000  # routing uses only this prefix; privacy detection uses the whole text


@dataclass(frozen=True)
class RoutingContext:
    """A recent previous turn. The last three fields propagate through consecutive follow-ups."""

    route: Route
    text: str
    asked_question: bool = False  # `follow_up.ends_with_question` of the reply
    topics: frozenset[Topic] = frozenset()
    current_events: bool = False
    skill: str | None = None


@dataclass(frozen=True)
class RouteDecision:
    route: Route
    reason: str
    skill: str | None = None  # the best-matching skill of a tools turn
    current_events: bool = False  # the local LLM must not answer from its own knowledge
    keep_private: bool = False
    asks_for_cloud: bool = False  # mutually exclusive with `keep_private`
    topics: frozenset[Topic] = frozenset()  # includes those of a previous turn that this one continues
    refers_back: bool = False  # the request cannot be understood without the previous turn
    is_statement: bool = False  # it only states something about the speaker or their family
    asks_for_search: bool = False  # it explicitly requests a web search


class Router:
    """Blocking and thread-safe, with no I/O after construction. Rebuild it when the skills change."""

    def __init__(
        self, encoder: EmbeddingModel, skills: list[SkillHint], classifier: SensitivityClassifier
    ) -> None:
        self._sensitivity_classifier = classifier
        self._route_classifier = RouteClassifier(RESOURCE_DIRECTORY / "models/heads/router.npz")
        self._skill_index = SkillIndex(encoder, self._route_classifier, skills)

    def route_text(self, text: str, embedding: Embedding, previous: RoutingContext | None) -> RouteDecision:
        normalized = normalize_text(text)
        prefix = normalized[:MAX_ROUTED_CHARS]
        probabilities = self._route_classifier.predict_probabilities(prefix, embedding)
        is_answer = bool(previous and previous.asked_question and follow_up.is_answer(prefix))
        is_statement = not is_answer and (_is_statement(text, prefix) or states_fact(text[:MAX_ROUTED_CHARS]))
        refers_back = is_answer or bool(previous and not is_statement and follow_up.is_follow_up(prefix))
        if is_statement:
            choice = RouteDecision("chat", "only tells something", is_statement=True)
        else:
            match = self._skill_index.match_skill(prefix, embedding, probabilities.tools)
            choice = _choose_route(prefix, probabilities, match, previous if refers_back else None, is_answer)
        private = bool(PATTERNS.private.search(normalized))
        topics = self._sensitivity_classifier.classify_text(text, embedding)
        if previous and previous.topics:
            may_continue = follow_up.may_continue_topic(prefix, is_chat=choice.route == "chat")
            if refers_back or (may_continue and not choice.current_events):
                topics |= previous.topics
        asks_for_cloud = PATTERNS.cloud.search(prefix) and not PATTERNS.cloud_mention.search(prefix)
        if asks_for_cloud and not (private or is_statement):
            choice = replace(choice, route="tools", reason="asked for the cloud", asks_for_cloud=True)
        choice = replace(choice, asks_for_search=bool(PATTERNS.web_search.search(prefix)))
        return replace(choice, keep_private=private, topics=topics, refers_back=refers_back)


def _is_statement(text: str, normalized: str) -> bool:
    """Whether `text` only states something about the speaker or their family, whatever it mentions."""
    return (
        bool(PATTERNS.statement.search(normalized))
        and not PATTERNS.request_marker.search(normalized)
        and not text.rstrip().endswith(("?", "？"))
    )


def _choose_route(
    text: str,
    probabilities: RouteProbabilities,
    match: SkillMatch | None,
    referent: RoutingContext | None,
    is_answer: bool,
) -> RouteDecision:
    """`referent` is the previous turn if `text` refers back to it."""
    skill = match.name if match else None
    needs_tools = probabilities.tools >= TOOLS_PROBABILITY_THRESHOLD
    is_current = needs_tools and probabilities.current >= CURRENT_EVENTS_RATIO * probabilities.tools
    if not text:
        return RouteDecision("chat", "no words")
    if PATTERNS.current_events.search(text):
        return RouteDecision("tools", "asks about current events", skill, current_events=True)
    if referent and referent.route == "tools":
        reason = "answers the last turn's question" if is_answer else "follows up the last turn"
        skill = skill if match and match.overrides_chat else referent.skill
        was_current = referent.current_events or PATTERNS.current_topic.search(normalize_text(referent.text))
        return RouteDecision("tools", reason, skill, is_current or bool(was_current))
    if PATTERNS.web_search.search(text):
        return RouteDecision("tools", "asks for a web search", skill, is_current)
    if PATTERNS.out_of_stock.search(text):
        return RouteDecision("tools", "says that a supply has run out", skill)
    if PATTERNS.closing.search(text):
        return RouteDecision("chat", "closes the exchange")
    if referent and probabilities.tools < CHAT_EXIT_THRESHOLD and follow_up.is_follow_up(text):
        return RouteDecision("chat", "follows up the last turn")
    if is_current:
        return RouteDecision("tools", "asks about current events", skill, current_events=True)
    if needs_tools:
        return RouteDecision("tools", "asks for something to be done or looked up", skill)
    if match and match.overrides_chat:
        return RouteDecision("tools", f"resembles the examples of the {skill} skill", skill)
    return RouteDecision("chat", "conversation or general knowledge")
