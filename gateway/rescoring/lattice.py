"""Generates candidate transcripts: a beam search over the phrases that sound like each span. No I/O."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from operator import attrgetter

from gateway.locales import LANGUAGES
from gateway.rescoring.language_model import END, History, LanguageModel, load_language_model
from gateway.rescoring.lexicon import Lexicon, Match, encode_words
from gateway.rescoring.words import Word, find_words, is_number, list_word_texts

MAX_SPAN_WORDS = 3
BEAM_SIZE = 6
MIN_OMISSION_DISTANCE = 2  # one phone
BEAM_WIDTH = 11.0  # a path that scores this much below the best one is dropped
# Scores are in nats of the language model. These estimate the acoustic cost of a substitution.
SUBSTITUTION_COST, DISTANCE_COST = 2.0, 2.0
# A span that the engine heard with probability p costs CERTAINTY_COST * -log(1 - p) more.
CERTAINTY_COST, MAX_SPAN_PROBABILITY = 1.5, 0.995
TERM_BONUS = 2.0  # a household names its own terms more often than the training data does


@dataclass(frozen=True, slots=True)
class Candidate:
    text: str
    words: tuple[str, ...]
    language_score: float  # the log probability of its words and terms
    substitution_cost: float = 0
    distance: int = 0  # the largest among its substitutions; 0 for homophones
    terms: tuple[str, ...] = ()  # the household's terms that substitutions introduced

    @property
    def score(self) -> float:
        return self.language_score - self.substitution_cost


@dataclass(frozen=True, slots=True)
class _Arc:
    """Covers the words from `start` to `end`. Without a `replacement`, they stay as they were heard."""

    start: int
    end: int
    tokens: tuple[str, ...]
    words: tuple[str, ...]
    term_score: float = 0
    cost: float = 0
    replacement: Match | None = None


@dataclass(frozen=True, slots=True)
class _Path:
    history: History
    words: tuple[str, ...] = ()
    substitutions: tuple[_Arc, ...] = ()
    score: float = 0


def generate_candidates(
    text: str, language: str, lexicons: Sequence[Lexicon], word_probabilities: Mapping[str, float]
) -> list[Candidate]:
    """Return `text` itself, followed by the most probable other texts that sound like it.

    `word_probabilities` holds the engine's confidence in those words of `text` for which it is known.
    """
    model, words = load_language_model(language), find_words(text)
    arcs = _build_arcs(tuple(word.text for word in words), language, lexicons, word_probabilities)
    [original] = _search_paths([arc for arc in arcs if not arc.replacement], len(words), model)
    others = [path for path in _search_paths(arcs, len(words), model) if path.substitutions]
    return [_create_candidate(path, text, words, language) for path in (original, *others)]


def _build_arcs(
    words: tuple[str, ...],
    language: str,
    lexicons: Sequence[Lexicon],
    word_probabilities: Mapping[str, float],
) -> list[_Arc]:
    word_arcs = [_Arc(index, index + 1, (word,), (word,)) for index, word in enumerate(words)]
    term_arcs, substitutions = list[_Arc](), list[_Arc]()
    matches = list(_find_matches(words, language, lexicons))
    distances = {(start, end, match.text): match.distance for start, end, match in matches}
    for start, end, match in matches:
        span, new_words = words[start:end], list_word_texts(match.text) if match.is_term else match.tokens
        term_score = match.log_probability + TERM_BONUS * match.is_term
        if new_words == span:
            term_arcs += [_Arc(start, end, match.tokens, span, term_score)] if match.is_term else []
        elif not _omits_word(start, end, match, distances):
            cost = _estimate_cost(match, math.prod(word_probabilities.get(word, 0) for word in span))
            substitutions.append(_Arc(start, end, match.tokens, new_words, term_score, cost, match))
    # Only another term can replace a term that was heard.
    protected = {index for arc in term_arcs for index in range(arc.start, arc.end)}
    allowed = [
        arc
        for arc in substitutions
        if protected.isdisjoint(range(arc.start, arc.end)) or (arc.replacement and arc.replacement.is_term)
    ]
    return word_arcs + term_arcs + allowed


def _find_matches(
    words: Sequence[str], language: str, lexicons: Sequence[Lexicon]
) -> Iterator[tuple[int, int, Match]]:
    """Yield each match with the indices of its span. No span has a number."""
    codes = encode_words([word for word in words if not is_number(word, language)], language)
    spans = [
        (start, end)
        for start in range(len(words))
        for end in range(start + 1, min(start + MAX_SPAN_WORDS, len(words)) + 1)
        if all(map(codes.get, words[start:end]))
    ]
    span_codes = ["".join(codes[word] for word in words[start:end]) for start, end in spans]
    for lexicon in lexicons:
        for (start, end), matches in zip(spans, lexicon.find_matches(span_codes), strict=True):
            yield from ((start, end, match) for match in matches)


def _omits_word(start: int, end: int, match: Match, distances: Mapping[tuple[int, int, str], int]) -> bool:
    """Whether `match` is closer to the span without its first or last word, which it would then swallow.

    The first word of an utterance may be omitted, since noise often produces one.
    """
    shorter_spans = [(start, end - 1), (start + 1, end)] if start else [(start, end - 1)]
    closest = min(distances.get((*span, match.text), match.distance) for span in shorter_spans)
    return match.distance - closest >= MIN_OMISSION_DISTANCE


def _estimate_cost(match: Match, span_probability: float) -> float:
    """The engine cannot hear the difference between homophones, and its decoder does not expect a term."""
    cost = SUBSTITUTION_COST + DISTANCE_COST * match.distance
    if match.is_term or not match.distance:
        return cost
    return cost - CERTAINTY_COST * math.log(1 - min(span_probability, MAX_SPAN_PROBABILITY))


def _search_paths(arcs: Sequence[_Arc], word_count: int, model: LanguageModel) -> list[_Path]:
    """Return the best path of each distinct word sequence in the final beam, the best first."""
    beams: list[list[_Path]] = [[_Path(model.start_history)], *([] for _ in range(word_count))]
    best_scores = [-math.inf] * (word_count + 1)
    for index in range(word_count):
        paths, outgoing = _prune_paths(beams[index]), [arc for arc in arcs if arc.start == index]
        for arc in outgoing:
            for path in paths:
                if (score := path.score + arc.term_score - arc.cost) < best_scores[arc.end] - BEAM_WIDTH:
                    break  # the language model can only lower it, and the later paths are worse
                language_score, history = model.score_tokens(path.history, arc.tokens)
                if (score := score + language_score) < best_scores[arc.end] - BEAM_WIDTH:
                    continue
                best_scores[arc.end] = max(best_scores[arc.end], score)
                substitutions = (*path.substitutions, arc) if arc.replacement else path.substitutions
                beams[arc.end].append(_Path(history, path.words + arc.words, substitutions, score))
    distinct: dict[tuple[str, ...], _Path] = {}
    ended = [
        replace(path, score=path.score + model.score_tokens(path.history, [END])[0]) for path in beams[-1]
    ]
    for path in _prune_paths(ended):
        distinct.setdefault(path.words, path)
    return list(distinct.values())


def _prune_paths(paths: Sequence[_Path]) -> list[_Path]:
    best: dict[tuple[History, tuple[str, ...]], _Path] = {}
    ranked = sorted(paths, key=attrgetter("score"), reverse=True)
    for path in ranked:
        if len(best) == BEAM_SIZE or path.score < ranked[0].score - BEAM_WIDTH:
            break
        best.setdefault((path.history, path.words), path)
    return list(best.values())


def _create_candidate(path: _Path, text: str, words: Sequence[Word], language: str) -> Candidate:
    """Keeps the case and punctuation outside the substituted spans."""
    matches = [arc.replacement for arc in path.substitutions if arc.replacement]
    for arc, match in reversed(list(zip(path.substitutions, matches, strict=True))):
        start, end, phrase = words[arc.start].start, words[arc.end - 1].end, match.text
        phrase = phrase if match.is_term else LANGUAGES[language].space.join(phrase.split())
        if not arc.start and text[start].isupper():
            phrase = phrase[0].upper() + phrase[1:]
        text = text[:start] + phrase + text[end:]
    cost = sum(arc.cost for arc in path.substitutions)
    distance = max((match.distance for match in matches), default=0)
    terms = tuple(match.text for match in matches if match.is_term)
    return Candidate(text, path.words, path.score + cost, cost, distance, terms)
