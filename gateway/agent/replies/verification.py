"""Selects the sentences of an LLM's reply that the executed calls support. No I/O."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import dropwhile, takewhile

from gateway.agent.replies.claims import Sensitivity, has_claim, matches_pattern
from gateway.agent.replies.request_profile import RequestProfile
from gateway.llm.types import ToolCall
from gateway.locales import extract_content_words
from gateway.nlu.domains import find_domains
from gateway.tools.permissions import PermissionDecision
from gateway.tools.tool import Tool, ToolResult

# About 35 words or 65 Chinese characters. A report of an action is shorter than a plan or an explanation.
MIN_EXPLANATION_BYTES = 200
MIN_SHARED_WORDS = 2  # between a sentence and the result that it reports

_SENTENCE_END = re.compile(r"(?<=[.!?])(?=\s)|(?<=[。！？\n])")


@dataclass(frozen=True, slots=True)
class Outcome:
    tool: Tool | None  # None if the LLM named a tool that does not exist
    call: ToolCall
    decision: PermissionDecision
    result: ToolResult

    @property
    def is_read(self) -> bool:
        return bool(self.tool and self.tool.read_only)

    @property
    def is_built_in(self) -> bool:
        return bool(self.tool and self.tool.spec.built_in)

    @property
    def is_ok(self) -> bool:
        return self.result.status == "ok"

    @property
    def has_written(self) -> bool:
        return bool(self.tool and self.tool.has_written(self.result))


def select_supported_text(text: str, profile: RequestProfile, outcomes: Sequence[Outcome] = ()) -> str:
    """Claims about a built-in tool's write are always removed, because its own message is spoken instead."""
    sentences = [sentence for sentence in _SENTENCE_END.split(text) if sentence]
    results = [outcome.result.message for outcome in outcomes if outcome.is_read and outcome.is_ok]
    writes = [outcome for outcome in outcomes if not outcome.is_read]
    if not (profile.may_be_action or any(outcome.tool for outcome in writes)):
        sensitivity = min(profile.sensitivity, Sensitivity.EXPLICIT) if results else profile.sensitivity
        if not has_claim(text, sensitivity) or _is_explanation(sentences):
            return text
        selected = [sentence for sentence in sentences if results and not has_claim(sentence, sensitivity)]
    elif (domains := _find_written_domains(writes)) is not None and _serves_request(domains, profile):
        is_complete = all(outcome.is_ok for outcome in writes if outcome.decision.action != "invalid")
        selected = [item for item in sentences if _is_supported(item, domains, profile, is_complete)]
    elif not (writes or (profile.is_action and profile.domains)) and _is_explanation(sentences):
        return text
    else:
        selected = [sentence for sentence in sentences if not has_claim(sentence, Sensitivity.POSSIBLE)]
        # In "add milk, and tell me a joke", the rest of the text serves the other request.
        if not (
            profile.is_action
            and profile.asks_for_information
            and any(outcome.has_written for outcome in writes)
        ):
            selected = [sentence for sentence in selected if _reports_result(sentence, results)]
        if not (selected or has_claim(text, Sensitivity.IMPLIED)):
            selected = _select_declining(sentences)
    return "".join(selected).strip()


def is_refusal(text: str) -> bool:
    return matches_pattern("reply_refusal", text) and not matches_pattern("reply_concession", text)


def is_question(text: str) -> bool:
    return text.rstrip().endswith(("?", "？")) and matches_pattern("reply_question", text)


def _select_declining(sentences: Sequence[str]) -> list[str]:
    """Return the refusals and questions that the reply starts with, after any apology."""
    rest = dropwhile(lambda sentence: matches_pattern("reply_apology", sentence), sentences)
    return list(takewhile(lambda sentence: is_refusal(sentence) or is_question(sentence), rest))


def _find_written_domains(writes: Sequence[Outcome]) -> set[str] | None:
    """Return the domains of the writes that only an LLM can put into words, or None if there is none."""
    descriptions = [
        f"{item.tool.name} {json.dumps(item.call.arguments, ensure_ascii=False)} {item.tool.spec.description}"
        for item in writes
        if item.tool and item.has_written and not item.is_built_in
    ]
    results = [item.result.message for item in writes if item.has_written and not item.is_built_in]
    return {domain for text in descriptions + results for domain in find_domains(text)} if results else None


def _serves_request(written_domains: set[str], profile: RequestProfile) -> bool:
    return not (profile.may_be_action and profile.domains) or not written_domains.isdisjoint(profile.domains)


def _is_supported(sentence: str, domains: set[str], profile: RequestProfile, is_complete: bool) -> bool:
    """A claim that names no domain, such as "Done", is about the whole request."""
    if not has_claim(sentence, Sensitivity.IMPLIED):
        return True
    requested = profile.domains[:1] if profile.may_be_action else ()
    return is_complete and domains.issuperset(find_domains(sentence) or requested)


def _is_explanation(sentences: Sequence[str]) -> bool:
    """Whether the reply treats an imperative, such as "make a packing plan", as a request for words."""
    text = "".join(sentences)
    is_long = len(text.encode()) >= MIN_EXPLANATION_BYTES
    has_report = has_claim("".join(sentences[:2]), Sensitivity.POSSIBLE)
    return is_long and not (has_report or has_claim(text, Sensitivity.EXPLICIT))


def _reports_result(sentence: str, results: Sequence[str]) -> bool:
    """Whether most of the content words of `sentence` come from one of `results`."""
    words = set(extract_content_words(sentence))
    shared_counts = (len(words.intersection(extract_content_words(result))) for result in results)
    return any(count >= MIN_SHARED_WORDS and count * 2 >= len(words) for count in shared_counts)
