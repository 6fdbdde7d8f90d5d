"""Scores the texts that sound like a hypothesis, by language model, NLU and forced decoding."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache
from operator import attrgetter

from gateway.locales.normalization import to_simplified
from gateway.nlu.command import Commands
from gateway.nlu.frame_guard import is_creation_tool
from gateway.rescoring.decision import Rescoring, ScoredCandidate, choose_transcript, is_urgent
from gateway.rescoring.lattice import Candidate, generate_candidates
from gateway.rescoring.lexicon import build_term_lexicon, load_phrase_lexicon
from gateway.rescoring.vocabulary import TermGroup
from gateway.rescoring.words import (
    find_subject,
    list_numbers,
    list_word_texts,
    preserves_values,
    swap_confusable_number,
)
from gateway.speech.asr import AcousticScorer, Hypothesis, ScoredText

MAX_WORDS = 30  # longer speech is dictation or chat, of which the language model knows little
MAX_ALTERNATIVES = 2  # each takes a lattice search
SHORTLIST_SIZE = 3  # each takes a parse and a forced decoding
ALTERNATIVES_CONFIDENCE = 0.75  # below this, the engine's beam search is worth its time
# Below this, a write is confirmed. Very short speech is exempt, since its punctuation dominates the mean.
MIN_WRITE_CONFIDENCE, MAX_EXEMPT_WORDS = 0.4, 2
UNFINISHED_ENDINGS = ("...", "…", ",", "，")  # endpointing reads these, and an alternative could lose them
# Without a scorer, a term may differ by one phone, and a common phrase by one similar phone.
MAX_UNVERIFIED_TERM_DISTANCE, MAX_UNVERIFIED_PHRASE_DISTANCE = 2, 1
# The scores below are in nats of the language model.
ACOUSTIC_WEIGHT = 1.5
RESIDUAL_COST_SHARE = 0.4  # of the estimated substitution cost, once the acoustic score is known
COMMAND_BONUS = 4.0
MAX_SCORE_TOLERANCE = 12.0  # times (1 - confidence): a candidate that trails by less is still verified
MIN_UNVERIFIED_GAIN = 4.0  # without a scorer, a common phrase that is no homophone must win by this
MIN_MEAN_WORD_SCORE = -4.0  # a text that is no command needs this to count as in-domain


def rescore_hypothesis(
    hypothesis: Hypothesis,
    language: str,
    term_groups: Sequence[TermGroup],
    parse_commands: Callable[[str], Commands],
) -> Rescoring:
    """Blocking. `parse_commands` returns the commands of a text, in the current dialog."""
    if not 0 < len(list_word_texts(hypothesis.text)) <= MAX_WORDS:
        return Rescoring(hypothesis.text)
    rescorer = _Rescorer(hypothesis, language, term_groups, parse_commands)
    if hypothesis.scorer:
        return rescorer.rescore_with_audio(hypothesis.scorer)
    return rescorer.rescore_by_sound()


class _Rescorer:
    """A hypothesis whose shortlist is empty costs only one lattice search."""

    def __init__(
        self,
        hypothesis: Hypothesis,
        language: str,
        term_groups: Sequence[TermGroup],
        parse_commands: Callable[[str], Commands],
    ) -> None:
        self._language, self._parse_commands = language, cache(parse_commands)
        self._confidence = hypothesis.confidence
        term_lexicons = [build_term_lexicon(language, group) for group in term_groups if group.terms]
        self._lexicons = [load_phrase_lexicon(language), *term_lexicons]
        self._original, *self._candidates = generate_candidates(hypothesis.text, language, self._lexicons, {})

    def rescore_by_sound(self) -> Rescoring:
        shortlist = filter(self._is_allowed_without_scorer, self._select_shortlist(self._candidates))
        return self._choose_transcript(list(map(self._score_candidate, shortlist)))

    def rescore_with_audio(self, scorer: AcousticScorer) -> Rescoring:
        text, shortlist = self._original.text, self._select_shortlist(self._candidates)
        is_uncertain = self._confidence < ALTERNATIVES_CONFIDENCE and not text.endswith(UNFINISHED_ENDINGS)
        needs_search = is_uncertain and not is_urgent(self._parse_original())
        alternatives = self._list_alternatives(scorer) if needs_search else []
        sources = [item.text for item in alternatives if self._preserves_values(item)][:MAX_ALTERNATIVES]
        if shortlist or sources:  # search again, penalizing the substitution of probable words
            probabilities = _get_word_probabilities(text, scorer)
            shortlist = self._select_shortlist([
                candidate
                for source in (text, *sources)
                for candidate in generate_candidates(source, self._language, self._lexicons, probabilities)
            ])  # fmt: skip
        if not (others := [*shortlist, *self._find_competitors(alternatives)]):
            return self._choose_transcript([])
        candidates = [self._original, *others]
        terms = dict.fromkeys(term for candidate in candidates for term in candidate.terms)
        scores = scorer.score_texts([candidate.text for candidate in candidates], list(terms))
        scored = list(map(self._score_candidate, others, scores[1:], strict=True))
        return self._choose_transcript(scored[: len(shortlist)], scored[len(shortlist) :], scores[0])

    def _choose_transcript(
        self,
        corrections: Sequence[ScoredCandidate],
        competitors: Sequence[ScoredCandidate] = (),
        scored: ScoredText | None = None,
    ) -> Rescoring:
        is_unsupported = (
            self._confidence < MIN_WRITE_CONFIDENCE and len(self._original.words) > MAX_EXEMPT_WORDS
        )
        if not (corrections or competitors or is_unsupported) or is_urgent(self._parse_original()):
            return Rescoring(self._original.text)
        original = replace(self._score_candidate(self._original, scored), is_unsupported=is_unsupported)
        return choose_transcript(original, corrections, competitors)

    def _list_alternatives(self, scorer: AcousticScorer) -> list[Candidate]:
        """Omits those that differ only in case or punctuation."""
        distinct: dict[tuple[str, ...], Candidate] = {}
        for text in map(to_simplified, scorer.list_alternatives()):
            if (words := list_word_texts(text)) and words != self._original.words:
                distinct.setdefault(words, replace(self._original, text=text, words=words))
        return list(distinct.values())

    def _select_shortlist(self, candidates: Sequence[Candidate]) -> list[Candidate]:
        """Among candidates with equal words, the first gives the punctuation and the best the score."""
        texts = {candidate.words: candidate.text for candidate in reversed(candidates)}
        subject = find_subject(self._original.text, self._language)
        distinct: dict[tuple[str, ...], Candidate] = {}
        for candidate in sorted(candidates, key=attrgetter("score"), reverse=True):
            has_subject = candidate.words[: len(subject)] == subject
            if has_subject and candidate.words != self._original.words and self._preserves_values(candidate):
                distinct.setdefault(candidate.words, replace(candidate, text=texts[candidate.words]))
        return list(filter(self._can_outscore, list(distinct.values())[:SHORTLIST_SIZE]))

    def _can_outscore(self, candidate: Candidate) -> bool:
        """Each parse runs only if its result can matter."""
        deficit = self._original.score - candidate.score
        tolerance = MAX_SCORE_TOLERANCE * (1 - self._confidence)
        if deficit - tolerance >= COMMAND_BONUS:
            return False
        original_commands = self._parse_original()
        deficit += _get_bonus(original_commands)
        if deficit - tolerance >= COMMAND_BONUS or is_urgent(original_commands):
            return False
        if commands := self._parse_commands(candidate.text):
            return deficit - tolerance < _get_bonus(commands)
        is_in_domain = candidate.language_score / (len(candidate.words) + 1) > MIN_MEAN_WORD_SCORE
        return is_in_domain and not original_commands and deficit < 0

    def _is_allowed_without_scorer(self, candidate: Candidate) -> bool:
        """The result must be a command. Within a command, only a term may replace more than a homophone."""
        original_commands = self._parse_original()
        if any(is_creation_tool(command.tool) for command in original_commands):  # its text is free
            max_distance = 0
        elif candidate.terms:
            max_distance = MAX_UNVERIFIED_TERM_DISTANCE
        else:
            is_clear_gain = candidate.score > self._original.score + MIN_UNVERIFIED_GAIN
            max_distance = MAX_UNVERIFIED_PHRASE_DISTANCE if is_clear_gain and not original_commands else 0
        return candidate.distance <= max_distance and bool(self._parse_commands(candidate.text))

    def _find_competitors(self, alternatives: Sequence[Candidate]) -> list[Candidate]:
        """Return the first text that is the same command with other values, if there is one."""
        original, language = self._original, self._language
        number_count = len(list_numbers(original.words, language))
        texts = [
            item.text
            for item in alternatives
            if not self._preserves_values(item) and len(list_numbers(item.words, language)) == number_count
        ]
        for text in filter(None, [*texts, swap_confusable_number(original.text, language)]):
            if (commands := self._parse_original()) and _has_other_values(
                commands, self._parse_commands(text)
            ):
                return [replace(original, text=text, words=list_word_texts(text))]
        return []

    def _score_candidate(self, candidate: Candidate, scored: ScoredText | None = None) -> ScoredCandidate:
        commands, acoustic_score = self._parse_commands(candidate.text), -candidate.substitution_cost
        if scored:  # the words' probabilities omit the punctuation, which a substitution can leave misplaced
            log_probability = sum(math.log(word.probability or math.ulp(0)) for word in scored.words)
            acoustic_score = ACOUSTIC_WEIGHT * log_probability + RESIDUAL_COST_SHARE * acoustic_score
        score = candidate.language_score + _get_bonus(commands) + acoustic_score
        return ScoredCandidate(
            candidate.text, commands, score, is_unsupported=not scored and candidate.distance > 0
        )

    def _parse_original(self) -> Commands:
        return self._parse_commands(self._original.text)

    def _preserves_values(self, candidate: Candidate) -> bool:
        return preserves_values(self._original.words, candidate.words, self._language)


def _get_word_probabilities(text: str, scorer: AcousticScorer) -> Mapping[str, float]:
    """A word that occurs twice gets its lower probability."""
    [scored] = scorer.score_texts([text])
    words = sorted(scored.words, key=attrgetter("probability"), reverse=True)
    return {word_text: word.probability for word in words for word_text in list_word_texts(word.text)}


def _has_other_values(commands: Commands, others: Commands) -> bool:
    return commands != others and [item.tool for item in commands] == [item.tool for item in others]


def _get_bonus(commands: Commands) -> float:
    is_doubtful = any(command.is_doubtful for command in commands)
    return COMMAND_BONUS / (2 if is_doubtful else 1) if commands else 0
