"""Selects the few hassil templates that can match a sentence, since trying them all takes 10 ms."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence

from hassil import (
    Alternative,
    Expression,
    Group,
    IntentData,
    ListReference,
    RuleReference,
    Sentence,
    TextChunk,
    parse_sentence,
)

from gateway.features.home_assistant.names import split_tokens

STEM_CHARS = 3  # a template may split a word after this many characters: "fan[s]"


def get_stem(token: str) -> str:
    return token[:STEM_CHARS]


class TemplateIndex:
    """An inverted index. Each set of templates is a bit mask, and a symbol is a stem or a `{list}`."""

    def __init__(
        self,
        templates: Sequence[IntentData],
        rules: Mapping[str, Sentence],
        static_lists: Mapping[str, Sequence[Expression]],
    ) -> None:
        self._templates, self._rules, self._static_lists = templates, rules, static_lists
        self._accepting, self._requiring = defaultdict[str, int](int), defaultdict[str, int](int)
        for index, template in enumerate(templates):
            # The syntax tree is discarded. hassil parses a template again if it is ever selected.
            symbols, required_lists = self._collect_symbols(
                parse_sentence(template.sentence_texts[0]).expression
            )
            for symbol in symbols:
                self._accepting[symbol] |= 1 << index
            for name in required_lists:
                self._requiring[name] |= 1 << index

    def match_symbols(self, token_symbols: Iterable[Collection[str]]) -> int:
        """Return the mask of the templates that have one of the symbols of every token."""
        mask = (1 << len(self._templates)) - 1
        for symbols in token_symbols:
            token_mask = 0
            for symbol in symbols:
                token_mask |= self._accepting.get(symbol, 0)
            mask &= token_mask
        return mask

    def list_templates(self, mask: int, empty_lists: Iterable[str]) -> list[IntentData]:
        """Return the templates in `mask` that require none of `empty_lists`, in their original order."""
        for name in empty_lists:
            mask &= ~self._requiring.get(name, 0)
        return [self._templates[index] for index, bit in enumerate(f"{mask:b}"[::-1]) if bit == "1"]

    def _collect_symbols(self, expression: Expression) -> tuple[set[str], set[str]]:
        """Return the symbols that `expression` can match, and the names of the lists that it must match."""
        match expression:
            case TextChunk(text=text):
                return set(map(get_stem, split_tokens(text.lower()))), set()
            case RuleReference(rule_name=name):
                return self._collect_symbols(self._rules[name].expression)
            case ListReference(list_name=name) if name in self._static_lists:
                return self._collect_symbols(Alternative(list(self._static_lists[name])))
            case ListReference(list_name=name):
                return {f"{{{name}}}"}, {name}
            case Group(items=[_, *_] as items):
                symbols, required = zip(*map(self._collect_symbols, items), strict=True)
                combine = set.intersection if isinstance(expression, Alternative) else set.union
                return set.union(*symbols), combine(*required)
        return set(), set()
