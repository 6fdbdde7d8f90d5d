"""Rule-based classification of a text before it is stored: category, facts and topics."""

from functools import cache
from typing import Literal

from gateway.core.resources import RESOURCE_DIRECTORY
from gateway.locales.normalization import normalize_transcript
from gateway.memory import text_analysis
from gateway.memory.language_data import MEMORY_LOCALES, Cue, MemoryLocale, matches_cue
from gateway.memory.text_analysis import extract_terms, fold_text, split_sentences, split_speaker
from gateway.privacy.redaction import lexicon

TextCategory = Literal["fact", "preference", "instruction"]

MIN_STATEMENT_BYTES = 10  # excludes replies such as "yes please"
MAX_VALUE_CHARS = 200


def classify_text(text: str) -> TextCategory:
    normalized = fold_text(text)
    if matches_cue("instruction", normalized):
        return "instruction"
    return "preference" if matches_cue("preference", normalized) else "fact"


def is_question(sentence: str) -> bool:
    normalized = normalize_transcript(text_analysis.simplify_text(sentence))
    return (
        sentence.endswith(("?", "？"))
        or matches_cue("polar_question", normalized)
        or matches_cue("question", normalized)
    )


def is_first_person(text: str) -> bool:
    """Whether `text` is about its speaker. "I put the key under the pot" is about the key."""
    return any(
        matches_cue("first_person", sentence) and not matches_cue("household_action", sentence)
        for sentence in map(fold_text, split_sentences(text))
    )


def extract_statements(text: str) -> list[str]:
    """Return the sentences of `text`, except questions, requests and small talk."""
    return [
        sentence
        for sentence in split_sentences(text)
        if len(sentence.encode()) > MIN_STATEMENT_BYTES
        and not is_question(sentence)
        and not matches_cue("small_talk", fold_text(sentence))
    ]


def extract_facts(text: str, *, is_chat: bool) -> str:
    """Return the statements in `text` if any concerns people, places, preferences or plans, or else "".

    Unless `is_chat`, a sentence must start in the first person or set a topic: "text my sister" is a request.
    """
    statements = extract_statements(text)
    cues: list[Cue] = ["personal_statement", "durable_fact"] if is_chat else ["personal_statement"]
    has_fact = any(matches_cue(cue, sentence) for sentence in map(fold_text, statements) for cue in cues)
    return " ".join(statements) if has_fact or any(map(extract_topics, statements)) else ""


def states_fact(text: str) -> bool:
    """Whether `text` only gives a topic its value, and requests nothing: "Mia's shoe size is 32"."""
    return is_single_statement(text) and not is_question(text) and bool(extract_topics(text))


def extract_topics(text: str, *, with_value: bool = True) -> list[str]:
    """Return the single-valued topics that `text` sets, such as where someone lives.

    "I live in hope" matches a topic but has no value, so it counts only if `with_value` is False.
    """
    speaker, body = split_speaker(text)
    topics = []
    for sentence in map(_strip_opening, split_sentences(body)):
        normalized = sentence.lower()
        for locale in MEMORY_LOCALES.values():
            for name, pattern in locale.topics.items():
                if not (match := pattern.search(normalized)) or normalized.endswith("?"):
                    continue
                subject_text = match.groupdict().get("of") or ""
                # The subject of "She lives in Leeds" is unknown.
                has_subject = (subject := " ".join(extract_terms(subject_text))) or not subject_text
                if has_subject and (not with_value or _has_value(locale, name, sentence, match.end())):
                    topics.append(f"{speaker}/{name}/{subject}")
    return topics


def _strip_opening(sentence: str) -> str:
    sentence = text_analysis.strip_marks(sentence)
    for locale in MEMORY_LOCALES.values():
        sentence = locale.statement_opening.sub("", sentence)
    return sentence


def _has_value(locale: MemoryLocale, topic: str, sentence: str, offset: int) -> bool:
    """Whether `sentence[offset:]` is a value of the type that `topic` takes."""
    prefix, value = sentence[:offset].lower(), sentence[offset : offset + MAX_VALUE_CHARS]
    if locale.tentative.search(sentence.lower()):
        return False
    value = locale.value_padding.sub("", value)
    spellings = {value, _capitalize_names(value)} if sentence.islower() else {value}
    return not locale.non_value.search(value.lower()) and any(
        prefix_pattern.search(prefix) and any(map(value_pattern.fullmatch, spellings))
        for prefix_pattern, value_pattern in locale.values.get(topic, {}).items()
    )


def _capitalize_names(text: str) -> str:
    """Vosk transcripts are lowercase, but the value rules distinguish "Leeds" from "hope" by case."""
    words = text.split(" ")
    name_flags = lexicon.GIVEN | lexicon.FAMILY | lexicon.PLACE | lexicon.PROPER
    return " ".join(
        word.capitalize() if flags & name_flags and not flags & lexicon.ORDINARY else word
        for word, flags in zip(words, _load_lexicon().get_flags(words), strict=True)
    )


@cache
def _load_lexicon() -> lexicon.Lexicon:
    return lexicon.read_lexicon(RESOURCE_DIRECTORY / "models/heads" / lexicon.LEXICON_FILE)


def is_single_statement(text: str) -> bool:
    """Only a single statement can be superseded as a whole."""
    body = split_speaker(text)[1]
    return len(split_sentences(body)) == 1 and not matches_cue("conjunction", _strip_opening(body).lower())
