"""Finds the domains that a text mentions, such as timers or the home, by keyword.

A domain has the name of the bundled skill that serves it, if there is one.
"""

from gateway.nlu.grammar import normalize_utterance

MAX_SEARCHED_CHARS = 2000


def find_domains(text: str) -> list[str]:
    """Return the domains in order of precedence: "remind me to call mum" is about reminders first."""
    normalized, grammar = normalize_utterance(text[:MAX_SEARCHED_CHARS])
    names = (name for name in grammar.tables["patterns"] if name.startswith("domain_"))
    return [name.removeprefix("domain_") for name in names if grammar.has_match(name, normalized)]
