"""The router's regular expressions, from each locale.

The patterns of all languages apply to every text, because a household may mix languages.
"""

import re
from dataclasses import dataclass

from gateway.locales.normalization import normalize_text
from gateway.locales.patterns import load_patterns


@dataclass(frozen=True)
class RoutingPatterns:
    """Patterns to search for in normalized text."""

    private: re.Pattern[str]  # requests local-only processing, including "don't ask the cloud"
    cloud: re.Pattern[str]  # requests the cloud LLM
    cloud_mention: re.Pattern[str]  # mentions the cloud without requesting it
    web_search: re.Pattern[str]  # explicitly requests a web search
    out_of_stock: re.Pattern[str]  # reports a depleted supply, which implies adding it to a list
    current_events: re.Pattern[str]  # overrides the classifier
    current_topic: re.Pattern[str]  # suggests that a previous tools turn was about current events
    statement: re.Pattern[str]  # the subject is the speaker or their family
    request_marker: re.Pattern[str]  # may turn a `statement` into a request, as in "I need a timer"
    closing: re.Pattern[str]  # ends an exchange
    open_offer: re.Pattern[str]  # a question in a reply that expects no specific answer
    affirmation: re.Pattern[str]  # an affirmative answer
    self_contained: re.Pattern[str]  # a question or request that needs no context
    elliptical: re.Pattern[str]  # incomplete without the previous turn
    explicit_reference: re.Pattern[str]  # refers to the previous turn, as in "the second one"
    unresolved_pronoun: re.Pattern[str]  # a pronoun without an antecedent in the text
    pronoun: re.Pattern[str]  # a pronoun that may refer to the previous turn
    dummy_pronoun: re.Pattern[str]  # a pronoun without a referent, as in "what time is it"
    topic_follow_up: re.Pattern[str]  # probably continues a sensitive topic


PATTERNS = RoutingPatterns(**load_patterns("routing"))


def asks_privacy(text: str) -> bool:
    """Whether any part of `text` requests local-only processing."""
    return bool(PATTERNS.private.search(normalize_text(text)))
