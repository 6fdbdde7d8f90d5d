"""Renders the `say` template of a rule.

`{group:formatter argument}` formats a group of the match. The formatter is a `format_*` method here, or a
table of the locale. A group that did not match is empty, and removes the `[section]` that contains it.
"""

import re
import unicodedata
from collections.abc import Callable
from functools import cache
from string import Formatter

from unicode_rbnf import RbnfEngine

from gateway.locales import LANGUAGES
from gateway.speech.tts.normalizer import romanization
from gateway.speech.tts.normalizer.tts_locale import TTS_LOCALES

_OPTIONAL_SECTION = re.compile(r"\[([^\]]*)\]")
_FIELD_NAME = re.compile(r"\{(\w+)")
_VULGAR_FRACTION = re.compile("[¼-¾⅐-⅞]")
_FRACTION = re.compile(r"(?:(\d+)[ -]+)?(\d+)[/⁄](\d+)")
_ROMAN_VALUES = {"I": 1, "V": 5, "X": 10, "L": 50}


class TemplateRenderer(Formatter):
    def __init__(self, language_code: str) -> None:
        self._language_code = language_code
        self._language, self._locale = LANGUAGES[language_code], TTS_LOCALES[language_code]
        self._words = self._locale.numbers

    def render_template(self, template: str, get_group: Callable[[str], str | None]) -> str:
        groups = {name: get_group(name) or "" for name in _FIELD_NAME.findall(template)}

        def select_section(section: re.Match[str]) -> str:
            return section[1] if all(groups[name] for name in _FIELD_NAME.findall(section[1])) else ""

        return self.vformat(_OPTIONAL_SECTION.sub(select_section, template), (), groups)

    def format_field(self, value: str, format_spec: str) -> str:
        name, *arguments = format_spec.split(" ", 1)
        if not (value and name):
            return value
        if name in self._locale.tables:
            return self._locale.tables[name][value]
        formatter: Callable[..., str] = getattr(self, f"format_{name}")
        return formatter(value, *arguments)

    def format_number(self, text: str, kind: str = "cardinal") -> str:
        """Accepts "-1,234.5", "1 1/2", "1½" and superscripts."""
        text = unicodedata.normalize("NFKC", _VULGAR_FRACTION.sub(r" \g<0>", text)).strip().replace(",", "")
        if text[0] in "-−":
            return self._words.negative.format(self.format_number(text[1:]))
        if fraction := _FRACTION.fullmatch(text):
            return self._spell_fraction(*fraction.groups())
        whole, _, decimals = text.replace(" ", "").partition(".")
        if decimals:
            return self._words.decimal.format(self._spell_integer(whole or "0"), self.format_digits(decimals))
        return self._spell_integer(whole, kind)

    def format_count(self, text: str) -> str:
        """A number of things, which Mandarin reads with 两."""
        return self.format_number(text, "count")

    def format_ordinal(self, text: str) -> str:
        return self.format_number(text, "ordinal")

    def format_year(self, text: str) -> str:
        return self.format_number(text, "year")

    def format_padded(self, text: str) -> str:
        """A number whose leading zero is spoken, as in "6:05"."""
        if len(text) > 1 and text[0] == "0":
            return self._words.leading_zero.format(self.format_padded(text[1:]))
        return self.format_number(text)

    def format_numbers(self, text: str, separator: str) -> str:
        """Each number of "3.14.2" or "1:2:4", with `separator` between them."""
        return separator.join(map(self.format_padded, re.findall(r"\d+", text)))

    def format_roman(self, numeral: str, kind: str = "cardinal") -> str:
        values = [_ROMAN_VALUES[letter] for letter in unicodedata.normalize("NFKC", numeral)]
        pairs = zip(values, [*values[1:], 0], strict=True)
        total = sum(-value if value < next_value else value for value, next_value in pairs)
        return self._spell_integer(str(total), kind)

    def format_digits(self, text: str) -> str:
        return self._language.space.join(map(self._spell_integer, text))

    def format_code(self, text: str) -> str:
        """Each digit and letter, with a pause between groups."""
        groups = re.findall(r"[^\W_]+", text.upper())
        return self._words.pause.join(self._spell_characters(list(group)) for group in groups)

    def format_address(self, text: str) -> str:
        """Words as they are, and each digit and symbol by its name."""
        return self._spell_characters(re.findall(r"[A-Za-z]+|.", text))

    def format_month(self, text: str) -> str:
        """Accepts a month's number, or the start of its name."""
        months = self._language.months
        if text.isdigit():
            return months[int(text) - 1]
        return next(name for name in months if name.startswith(text))

    def format_hour(self, text: str) -> str:
        """An hour of the 24-hour clock, on the 12-hour clock."""
        return self._spell_integer(str(int(text) % 12 or 12), "count")

    def format_quantity(self, amount: str, symbol: str) -> str:
        format_unit = self.format_singular if amount.lstrip("0") == "1" else self.format_plural
        return self.format_count(amount) + self._language.space + format_unit(symbol)

    def format_singular(self, symbol: str) -> str:
        return _index_unit_names(self._language_code).get(symbol, symbol)

    def format_plural(self, symbol: str) -> str:
        name = self.format_singular(symbol)
        return self._locale.plurals.get(name) or self._locale.plural.format(name)

    def format_latin(self, text: str) -> str:
        return romanization.transliterate_text(text)

    def _spell_integer(self, digits: str, kind: str = "cardinal") -> str:
        engine = _load_number_engine(self._language_code)
        return engine.format_number(int(digits), ruleset_names=[self._words.rulesets[kind]]).text

    def _spell_fraction(self, whole: str | None, numerator: str, denominator: str) -> str:
        key, ordinal = f"{numerator}/{denominator}", self.format_ordinal(denominator)
        fraction = self._words.fractions.get(key) or self._words.fraction.format(
            numerator=self._spell_integer(numerator),
            denominator=self._spell_integer(denominator),
            # "three hundredths", not "three one hundredths"
            ordinal=(ordinal if numerator == "1" else self._locale.plural.format(ordinal)).removeprefix(
                f"{self._spell_integer('1')} "
            ),
        )
        if whole is None:
            return fraction
        fraction = self._words.fractions_after_whole.get(key, fraction)
        return self._words.mixed_fraction.format(self._spell_integer(whole), fraction)

    def _spell_characters(self, parts: list[str]) -> str:
        symbols = self._locale.tables["address_symbols"]
        words = (
            self._words.code_digits[int(part)] if part.isdecimal() else symbols.get(part, part)
            for part in parts
        )
        return self._language.space.join(words)


@cache
def _load_number_engine(language_code: str) -> RbnfEngine:
    engine = RbnfEngine.for_language(language_code)
    if limit := TTS_LOCALES[language_code].numbers.largest_named_number:
        for ruleset in engine.rulesets.values():
            ruleset.numeric_rules = {
                base: rule for base, rule in ruleset.numeric_rules.items() if base <= limit
            }
    return engine


@cache
def _index_unit_names(language_code: str) -> dict[str, str]:
    locale = TTS_LOCALES[language_code]
    entries = (*locale.units.items(), *locale.currencies.items())
    return {symbol: name for name, symbols in entries for symbol in symbols}
