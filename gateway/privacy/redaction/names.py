"""Corrects the tagger's PERSON probability of each alphabetic word by its dictionary class and context.

The tagger's training data covers few of the world's names, and it is unreliable on very short texts.
"""

import re
from dataclasses import dataclass
from itertools import compress, pairwise

from gateway.locales.normalization import HAS_HAN
from gateway.privacy.redaction import language_data
from gateway.privacy.redaction.dictionary import (
    CITY,
    COMMON_WORD,
    FREQUENT_NAME,
    GIVEN_NAME,
    RARE_WORD,
    SURNAME,
    Dictionary,
)
from gateway.privacy.redaction.language_data import CALENDAR_WORDS, MONTH_NAMES_OF_PEOPLE, STOP_WORDS
from gateway.privacy.redaction.lexicon import FAMILY, FLAG_BITS, GIVEN, PLACE
from gateway.privacy.redaction.tagger import REDACT_THRESHOLD, Tagging
from gateway.privacy.redaction.text import NormalizedText

CUE_WINDOW_CHARS = 40  # how far before a word its cue may start
MIN_DISTINCT_NAME_CHARS = 5  # shorter names collide with jargon, such as "ping" and "lon"
MIN_WORD_CHARS = 3
MAX_FRAGMENT_WORDS = 4  # a title, a list item or an entity name
MIN_FAMILIAR_ZIPF = 2  # from this frequency on, a word outside the dictionary may be a brand or a dish
MIN_FREQUENT_ZIPF = 4
STRONG_FACTOR, WEAK_FACTOR = 30, 6  # multiply the probability of a word for which there is other evidence
MIN_UNKNOWN_PROBABILITY = 0.001  # for an unknown word with no cue
MIN_LISTED_SURNAME_PROBABILITY = 0.005  # for an ordinary word after a name, if it is a frequent surname
MIN_SURNAME_PROBABILITY = 0.5  # for an ordinary word after a name, if it is only a rare surname
MIN_COMMON_PROBABILITY = 0.9  # for an ordinary word with no cue


def _compile_prefix(pattern: str) -> re.Pattern[str]:
    return re.compile(rf"{pattern} ?$")


_ADDRESS_VERB = _compile_prefix(language_data.build_cue("address_verbs"))
_NAME_CUE = _compile_prefix(language_data.build_cue("name_cues", "relation_cues"))
_RELATION_CUE = _compile_prefix(language_data.build_cue("relation_cues"))
_PLACE_CUE = _compile_prefix(language_data.build_cue("place_cues"))
_FAMILY_CUE = _compile_prefix(language_data.build_cue("family_cues"))
_TITLE = _compile_prefix(language_data.build_cue("titles") + r"\.?")
_SURNAME_TITLE = _compile_prefix(rf"\b{language_data.build_pattern('surname_titles')}\.?")
_ARTICLE = _compile_prefix(language_data.build_cue("articles"))
_DETERMINER = _compile_prefix(rf"\b{language_data.build_pattern('determiners')}\b")
_COMPANION_BEFORE = _compile_prefix(language_data.build_pattern("companion_prefixes"))
_COMPANION_AFTER = re.compile(language_data.build_pattern("companion_suffixes"))
_PHRASE_END = re.compile(f"[.,?!]|$|{language_data.build_pattern('phrase_ends')}")
_MID_SENTENCE = re.compile(r"[a-z,] $")
_VALUE_START = re.compile(r"(?:[a-z_ ]{1,40}: )?\W{0,4}")
_VALUE_END = re.compile(r"\W{0,4}\Z")
_POSSESSIVE = re.compile(r"'s\b")
_IDENTIFIER_EDGE = re.compile(r"[_/=@\\<>\d]|\w\.\w")
_NAME_PARTICLES, _NAME_VERBS = map(language_data.get_words, ("name_particles", "name_verbs"))
_NON_NAME_WORDS = STOP_WORDS | language_data.get_words("relatives")


def has_address_verb(normalized: NormalizedText, start: int) -> bool:
    """Whether a verb such as "call" ends just before offset `start`."""
    return _has_prefix(_ADDRESS_VERB, normalized.lower, start)


def follows_article(normalized: NormalizedText, start: int) -> bool:
    return _has_prefix(_ARTICLE, normalized.lower, start)


def is_whole_value(normalized: NormalizedText, start: int, end: int) -> bool:
    """Whether `start:end` is all of the text, or all of the value in "key: value"."""
    text = normalized.lower
    return bool(_VALUE_START.fullmatch(text, 0, start) and _VALUE_END.match(text, end))


def is_capitalised_mid_sentence(normalized: NormalizedText, start: int) -> bool:
    return normalized.text[start].isupper() and _has_prefix(_MID_SENTENCE, normalized.text, start)


def _has_prefix(pattern: re.Pattern[str], text: str, start: int) -> bool:
    return bool(pattern.search(text, max(0, start - CUE_WINDOW_CHARS), start))


@dataclass(slots=True)
class _Token:
    index: int  # in `Tagging.units`
    start: int
    end: int
    word: str
    lexicon_flags: int
    dictionary_flags: int
    probability: float

    @property
    def is_ordinary(self) -> bool:
        return bool(self.dictionary_flags & COMMON_WORD) or self.word in CALENDAR_WORDS


def adjust_name_probabilities(
    normalized: NormalizedText, tagging: Tagging, dictionary: Dictionary
) -> Tagging:
    indices = [
        index
        for index, (start, _) in enumerate(tagging.units)
        if normalized.lower[start].isalpha() and not HAS_HAN.match(normalized.lower, start)
    ]
    words = [normalized.lower[slice(*tagging.units[index])] for index in indices]
    probabilities = tagging.probabilities.copy()
    lexicon_flags = dictionary.lexicon.get_flags(words).tolist()
    rows = zip(indices, words, lexicon_flags, dictionary.get_flags(words), strict=True)
    tokens = [
        _Token(index, *tagging.units[index], word, lexicon_row, dictionary_row, probabilities.item(index, 1))
        for index, word, lexicon_row, dictionary_row in rows
    ]
    probabilities[indices, 1] = _NameScorer(normalized, tokens, dictionary).score_tokens()
    return Tagging(tagging.units, probabilities.clip(max=1))


class _NameScorer:
    def __init__(self, normalized: NormalizedText, tokens: list[_Token], dictionary: Dictionary) -> None:
        self._normalized, self._tokens, self._dictionary = normalized, tokens, dictionary
        bigrams = [f"{first.word} {second.word}" for first, second in pairwise(tokens)]
        place_pairs = compress(pairwise(tokens), dictionary.lexicon.get_flags(bigrams) & PLACE)
        self._place_indices = {token.index for pair in place_pairs for token in pair}
        self._is_fragment = len(tokens) <= MAX_FRAGMENT_WORDS
        is_standalone = tokens and is_whole_value(normalized, tokens[-1].start, tokens[-1].end)
        self._standalone_token = tokens[-1] if is_standalone else None
        # In "Feed The Cat" a capital is no evidence.
        self._is_title_case = not any(
            normalized.text[token.start].islower() and token.word not in STOP_WORDS for token in tokens
        )

    def score_tokens(self) -> list[float]:
        scores = [self._score_token(token) for token in self._tokens]
        for index, (previous, token) in enumerate(pairwise(self._tokens), 1):
            if self._normalized.lower[previous.end : token.start] not in (" ", "-"):
                continue
            if scores[index] >= REDACT_THRESHOLD and previous.is_ordinary and not token.is_ordinary:
                scores[index - 1] = self._score_before_name(previous, token, scores[index - 1])
            if scores[index - 1] >= REDACT_THRESHOLD and self._is_surname(token, previous):
                scores[index] = max(scores[index], REDACT_THRESHOLD)
        return scores

    def _score_token(self, token: _Token) -> float:
        if len(token.word) == 1 or token.word in _NAME_PARTICLES:  # an initial, or "van"
            return 0 if token is self._standalone_token else token.probability
        if token.word in _NON_NAME_WORDS:
            return 0
        is_introduced = self._follows_cue(_RELATION_CUE, token) and self._is_capitalised(token)
        if (is_introduced and token.word not in CALENDAR_WORDS) or self._is_unmarked_possessive(token):
            return max(token.probability, REDACT_THRESHOLD)
        if token.index in self._place_indices:  # "hong kong"
            return token.probability
        return self._score_ordinary(token) if token.is_ordinary else self._score_uncommon(token)

    def _score_uncommon(self, token: _Token) -> float:
        """For a word that is not in the standard dictionary."""
        flags, probability = token.lexicon_flags, token.probability
        if token.dictionary_flags & RARE_WORD and token is self._standalone_token:
            return 0
        if self._follows_cue(_TITLE, token):
            return max(probability, REDACT_THRESHOLD)
        if len(token.word) < MIN_WORD_CHARS:
            return probability * (STRONG_FACTOR if flags & GIVEN and self._has_name_cue(token) else 1)
        if flags & PLACE:
            is_city = token.dictionary_flags & CITY
            if token is self._standalone_token and (is_city or not flags & (GIVEN | FAMILY)):
                return 0
            if is_city and self._has_place_cue(token):
                return 0
            if flags & GIVEN and has_address_verb(self._normalized, token.start):
                return probability * STRONG_FACTOR
            return probability * (WEAK_FACTOR if flags & GIVEN and not self._has_place_cue(token) else 1)
        has_evidence = self._has_name_cue(token) or self._is_capitalised(token)
        if self._is_identifier(token) and not flags & GIVEN:  # "bbc.co.uk"
            return probability * (1 if flags else WEAK_FACTOR)
        if flags & GIVEN:
            is_certain = len(token.word) >= MIN_DISTINCT_NAME_CHARS or has_evidence
            return max(probability * STRONG_FACTOR, REDACT_THRESHOLD * is_certain)
        if self._has_place_cue(token):  # villages are missing from the lexicon too
            return probability / WEAK_FACTOR
        if self._is_family_plural(token):
            return max(probability, REDACT_THRESHOLD)
        if flags >> FLAG_BITS >= MIN_FAMILIAR_ZIPF or token.dictionary_flags & RARE_WORD:
            if not has_evidence:
                is_plausible = flags & FAMILY or probability >= MIN_COMMON_PROBABILITY
                return probability if is_plausible or not self._is_fragment else 0
            is_familiar = flags >> FLAG_BITS > MIN_FAMILIAR_ZIPF and not flags & FAMILY
            return probability * (WEAK_FACTOR if is_familiar else STRONG_FACTOR)
        if has_evidence or token is self._standalone_token or probability >= MIN_UNKNOWN_PROBABILITY:
            return max(probability, REDACT_THRESHOLD)
        return probability

    def _score_ordinary(self, token: _Token) -> float:
        """For a common word, a weekday or a month."""
        word, flags, probability = token.word, token.dictionary_flags, token.probability
        is_addressed = has_address_verb(self._normalized, token.start)
        is_standalone = token is self._standalone_token
        has_capital = self._normalized.text[token.start].isupper()
        if word in CALENDAR_WORDS:
            if self._follows_cue(_SURNAME_TITLE, token):
                return max(probability, REDACT_THRESHOLD)
            is_name = word in MONTH_NAMES_OF_PEOPLE and not is_standalone
            return probability * (STRONG_FACTOR if is_addressed else 1) * is_name
        if self._is_family_plural(token) or self._is_companion(token):
            return max(probability, REDACT_THRESHOLD)
        if self._follows_cue(_TITLE, token):
            is_name = bool(flags & (SURNAME | GIVEN_NAME)) or has_capital
            return max(probability, REDACT_THRESHOLD) if is_name else probability
        if flags & FREQUENT_NAME and is_standalone and has_capital:
            return max(probability, REDACT_THRESHOLD)
        if is_standalone or (self._follows_cue(_ARTICLE, token) and not self._is_capitalised(token)):
            return 0
        if self._follows_cue(_DETERMINER, token) and not flags & (GIVEN_NAME | SURNAME):  # "my Visa"
            return 0
        if self._is_capitalised(token):
            return probability * (STRONG_FACTOR if token.lexicon_flags & (GIVEN | FAMILY) else WEAK_FACTOR)
        if is_addressed:
            return probability * (STRONG_FACTOR if token.lexicon_flags & GIVEN else 1)
        if self._has_name_cue(token):
            return probability * (WEAK_FACTOR if flags & GIVEN_NAME else 1)
        if flags & GIVEN_NAME and (flags & FREQUENT_NAME or not self._is_fragment):
            return probability
        is_confident = probability >= MIN_COMMON_PROBABILITY
        return probability if is_confident and (flags & GIVEN_NAME or not self._is_fragment) else 0

    def _score_before_name(self, token: _Token, name: _Token, score: float) -> float:
        """An ordinary word before a name is its given name ("Will Okafor"), or else a verb ("wake Mia")."""
        if token.word in _NAME_PARTICLES or len(token.word) == 1:
            return score
        if self._is_capitalised(token) or self._follows_cue(_TITLE, token):
            return score
        if token.word in _NAME_VERBS and not self._has_name_cue(token):
            is_given_only = name.lexicon_flags & (GIVEN | FAMILY) == GIVEN
            return 0 if is_given_only else token.probability
        if token.dictionary_flags & GIVEN_NAME or token.word in MONTH_NAMES_OF_PEOPLE:
            return token.probability
        return score if has_address_verb(self._normalized, token.start) else 0

    def _is_surname(self, token: _Token, previous: _Token) -> bool:
        """Whether `token` continues the name of which `previous` is a part."""
        if token.word in STOP_WORDS or token.word in CALENDAR_WORDS or len(token.word) == 1:
            return False
        if previous.word in ("van", "von", "der") and token.probability >= MIN_UNKNOWN_PROBABILITY:
            return True
        if self._is_capitalised(token):
            return not token.lexicon_flags & PLACE or bool(token.lexicon_flags & FAMILY)
        if not token.is_ordinary:
            return token.probability >= MIN_UNKNOWN_PROBABILITY and not token.lexicon_flags & PLACE
        if not self._normalized.text[token.start : token.end].isascii():  # "Bašić" is not "basic"
            return True
        if token.dictionary_flags & (SURNAME | GIVEN_NAME) and token.word not in _NAME_VERBS:
            return token.probability >= MIN_LISTED_SURNAME_PROBABILITY
        return (
            bool(token.lexicon_flags & FAMILY)
            and token.probability >= MIN_SURNAME_PROBABILITY
            and not token.word.endswith("s")  # "if Hamish rings"
        )

    def _is_family_plural(self, token: _Token) -> bool:
        """As in "dinner with the Hendersons" or "invite the bakers"."""
        if not token.word.endswith("s") or not self._normalized.lower.endswith("the ", 0, token.start):
            return False
        stems = [token.word[:-1], token.word.removesuffix("es")]
        has_cue = self._follows_cue(_FAMILY_CUE, token)
        listed = self._dictionary.lexicon.get_flags(stems) & FAMILY
        if not token.is_ordinary:
            return bool(listed.any()) and (has_cue or not token.dictionary_flags & RARE_WORD)
        if not has_cue and not self._is_capitalised(token):
            return False
        return any(
            flags & SURNAME or (is_listed and not flags and len(stem) > 3)
            for stem, flags, is_listed in zip(stems, self._dictionary.get_flags(stems), listed, strict=True)
        )

    def _is_unmarked_possessive(self, token: _Token) -> bool:
        """As in "show johns office number", where ASR dropped the apostrophe."""
        stem = token.word.removesuffix("s")
        if stem == token.word or len(stem) <= MIN_WORD_CHARS or token.dictionary_flags & CITY:
            return False
        if token.is_ordinary and not token.lexicon_flags & FAMILY:
            return False
        flags = int(self._dictionary.lexicon.get_flags([stem])[0])
        is_frequent_name = bool(flags & GIVEN) and flags >> FLAG_BITS >= MIN_FREQUENT_ZIPF
        return (
            is_frequent_name
            and not self._dictionary.is_ordinary_word(stem)
            and token.index not in self._place_indices
            and not self._has_place_cue(token)
        )

    def _is_companion(self, token: _Token) -> bool:
        """As in "flights for me and precious": only a person fits there."""
        text = self._normalized.lower
        return bool(
            (self._follows_cue(_COMPANION_BEFORE, token) and _PHRASE_END.match(text, token.end))
            or (text.endswith("for ", 0, token.start) and _COMPANION_AFTER.match(text, token.end))
        )

    def _has_name_cue(self, token: _Token) -> bool:
        return (
            has_address_verb(self._normalized, token.start)
            or self._follows_cue(_NAME_CUE, token)
            or (not token.is_ordinary and self._follows_cue(_FAMILY_CUE, token))
            or bool(_POSSESSIVE.match(self._normalized.lower, token.end))
        )

    def _has_place_cue(self, token: _Token) -> bool:
        text = self._normalized.lower
        return self._follows_cue(_PLACE_CUE, token) and not _POSSESSIVE.match(text, token.end)

    def _is_capitalised(self, token: _Token) -> bool:
        """Whether `token` has a capital that neither its position nor the text's style explains."""
        return (
            not self._is_title_case
            and is_capitalised_mid_sentence(self._normalized, token.start)
            and not self._normalized.text[token.start : token.end].isupper()
        )

    def _is_identifier(self, token: _Token) -> bool:
        """Whether `token` is a part of a URL, a path or a snake_case name."""
        text = self._normalized.lower
        return bool(
            _IDENTIFIER_EDGE.search(text, max(0, token.start - 1), token.start)
            or _IDENTIFIER_EDGE.search(text, token.end, token.end + 1)
            or _IDENTIFIER_EDGE.fullmatch(text, max(0, token.start - 2), token.start + 1)
            or _IDENTIFIER_EDGE.fullmatch(text, token.end - 1, token.end + 2)
        )

    def _follows_cue(self, cue: re.Pattern[str], token: _Token) -> bool:
        return _has_prefix(cue, self._normalized.lower, token.start)
