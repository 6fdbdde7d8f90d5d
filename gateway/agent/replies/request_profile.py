"""What a request asks for, which determines what an LLM may do and say in reply. No I/O."""

from dataclasses import dataclass

from gateway.agent.dialog import PreviousTurn
from gateway.agent.replies.claims import Sensitivity, matches_pattern
from gateway.agent.route_planner import RoutePlan
from gateway.locales.normalization import normalize_text
from gateway.locales.routing_patterns import PATTERNS
from gateway.nlu.domains import find_domains
from gateway.nlu.routing.router import RoutingContext
from gateway.nlu.speech_acts import MAX_CLASSIFIED_CHARS, SpeechAct, classify_speech_act, collect_speech_acts

_INFORMATION_ACTS = frozenset[SpeechAct](["question", "fiction", "content"])
_SENSITIVITIES: dict[SpeechAct, Sensitivity] = {
    "action": Sensitivity.POSSIBLE,
    "wish": Sensitivity.POSSIBLE,
    "negation": Sensitivity.IMPLIED,
    "statement": Sensitivity.IMPLIED,
    "question": Sensitivity.EXPLICIT,
    "content": Sensitivity.EXPLICIT,
    "fiction": Sensitivity.NONE,
}


@dataclass(frozen=True, slots=True)
class RequestProfile:
    dominant_act: SpeechAct = "statement"
    sensitivity: Sensitivity = Sensitivity.IMPLIED
    domains: tuple[str, ...] = ()
    may_be_action: bool = False  # so an LLM's words are distrusted even if no claim is detected
    asks_for_information: bool = False  # possibly as well as for an action
    needs_live_data: bool = False  # an LLM without tools would have to invent the answer

    @property
    def is_action(self) -> bool:
        return self.dominant_act == "action"


def build_profile(text: str, plan: RoutePlan, previous: PreviousTurn | None) -> RequestProfile:
    text = text[: MAX_CLASSIFIED_CHARS + 1]
    act, domains = classify_speech_act(text), find_domains(text)
    if previous and plan.context_ids:
        act = _resolve_follow_up(act, text, previous.routing, has_domain=bool(domains))
        domains = domains or (find_domains(previous.routing.text) if act == "action" else [])
    is_search = plan.current_events or bool(PATTERNS.web_search.search(normalize_text(text)))
    is_remark = act == "statement" and matches_pattern("request_remark", text)
    sensitivity, may_be_action = _SENSITIVITIES[act], act == "action"
    if previous and act in ("statement", "wish") and _is_correction(text, previous):
        may_be_action = True  # so that a bare "All right" does not pass for the change
    elif is_search or plan.asks_for_cloud or "weather" in domains[:1]:  # a fragment is then a query
        sensitivity = Sensitivity.EXPLICIT if act == "statement" else sensitivity
    elif plan.route == "tools" or (act == "wish" and plan.candidate_tools):
        may_be_action = not is_remark and _may_be_action(act, text, has_domain=bool(domains))
        sensitivity = {"content": Sensitivity.IMPLIED, "statement": Sensitivity.POSSIBLE}.get(
            act, sensitivity
        )
    return RequestProfile(
        act,
        Sensitivity.POSSIBLE if may_be_action else sensitivity,
        tuple(domains),
        may_be_action,
        asks_for_information=not _INFORMATION_ACTS.isdisjoint(collect_speech_acts(text)),
        needs_live_data=is_search or (not is_remark and matches_pattern("request_live_data", text)),
    )


def _may_be_action(act: SpeechAct, text: str, *, has_domain: bool) -> bool:
    """A model found more than conversation in `text`, so only its form can rule an action out."""
    if act in ("question", "content"):
        return matches_pattern("request_ambiguous", text)
    return act != "fiction" or has_domain  # "write a tweet"


def _is_correction(text: str, previous: PreviousTurn) -> bool:
    has_written = bool(previous.command and previous.command.has_written)
    return has_written and matches_pattern("request_correction", text) and not _is_closing(text)


def _is_closing(text: str) -> bool:
    return matches_pattern("request_closing", text)


def _resolve_follow_up(act: SpeechAct, text: str, previous: RoutingContext, *, has_domain: bool) -> SpeechAct:
    """Return the act of a request that depends on `previous`."""
    previous_act = classify_speech_act(previous.text)
    if previous_act == "fiction" and previous.route == "chat" and not has_domain and act != "question":
        return "fiction"  # "add a dragon"
    is_affirmation = bool(PATTERNS.affirmation.search(normalize_text(text)))
    if act not in ("statement", "wish") or (_is_closing(text) and not is_affirmation):
        return act
    if previous_act == "action":
        return "action" if previous.asked_question else "wish"
    if previous.asked_question and (previous.route == "tools" or is_affirmation):
        return "wish"  # it may accept an offer
    return "content" if previous_act in ("question", "content") and act == "statement" else act
