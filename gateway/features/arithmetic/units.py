"""Units of measure. Their sizes are in units.toml, and their names in each locale."""

import tomllib
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path

from gateway.locales.loader import load_locale_file


@dataclass(frozen=True, slots=True)
class Unit:
    dimension: str
    size: str  # in the base unit of its dimension
    offset: str = "0"  # added before scaling, for temperatures
    counterpart: str = ""  # the usual target, if a request names none

    def convert_value(self, value: Fraction, target: Unit) -> Fraction:
        base_value = (value + Fraction(self.offset)) * Fraction(self.size)
        return base_value / Fraction(target.size) - Fraction(target.offset)


UNITS = {
    key: Unit(dimension, **fields)
    for dimension, units in tomllib.loads(Path(__file__).with_suffix(".toml").read_text("utf-8")).items()
    for key, fields in units.items()
}
UNIT_NAMES: dict[str, dict[str, list[str]]] = load_locale_file("units")  # by language, then by unit
