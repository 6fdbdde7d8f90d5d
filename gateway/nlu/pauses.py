"""Removes the punctuation that ASR writes at a pause inside a sentence: "Cancel the. Rice timer." No I/O."""

from gateway.locales.normalization import WORD, fold_case
from gateway.nlu.grammar import Grammar
from gateway.privacy.redaction.dictionary import COMMON_WORD, DEFAULT_DIRECTORY, GIVEN_NAME, load_dictionary


def remove_pause_punctuation(text: str, grammar: Grammar) -> str:
    """Remove the group `pause` of each match of the patterns called `pause_punctuation`."""
    for pattern in grammar.patterns["pause_punctuation"]:
        for match in reversed(list(pattern.finditer(fold_case(text)))):
            start, end = match.span("pause")
            text = grammar.join_words(text[:start], _remove_sentence_case(text[end:]))
    return text


def _remove_sentence_case(text: str) -> str:
    """Lower-case the first word, unless it may be a name."""
    word = WORD.match(text)
    if not word or not word[0].istitle() or word[0] == "I":
        return text
    [flags] = load_dictionary(DEFAULT_DIRECTORY).get_flags([word[0].lower()])
    is_common = len(word[0]) == 1 or flags & (COMMON_WORD | GIVEN_NAME) == COMMON_WORD
    return text[0].lower() + text[1:] if is_common else text
