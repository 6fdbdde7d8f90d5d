"""The dates of named days, and of days in the Chinese calendar. The locales map names to these keys."""

from collections.abc import Callable
from contextlib import suppress
from datetime import date, timedelta

from dateutil.easter import easter
from lunardate import LunarDate

from gateway.core.recurrence import LAST, select_weekday

type DateRule = Callable[[int], date]  # takes a year

MONDAY, THURSDAY, SUNDAY = 0, 3, 6
_TROPICAL_YEAR_EXCESS_DAYS = 0.2422


def convert_lunar_date(year: int, month: int, day: int) -> date:
    """Raises ValueError if there is no such day. `year` is that in which the lunar year starts."""
    if day == LAST:
        with suppress(ValueError):
            return convert_lunar_date(year, month, 30)
        return convert_lunar_date(year, month, 29)
    solar: date = LunarDate(year, month, day).to_solar_date()
    return solar


def _on_date(month: int, day: int) -> DateRule:
    return lambda year: date(year, month, day)


def _on_weekday(month: int, position: int, weekday: int, offset_days: int = 0) -> DateRule:
    return lambda year: date(year, month, 1) + select_weekday(position, weekday) + timedelta(offset_days)


def _from_easter(offset_days: int) -> DateRule:
    return lambda year: easter(year) + timedelta(offset_days)


def _on_lunar_date(month: int, day: int) -> DateRule:
    # The last lunar month ends in the next solar year.
    return lambda year: convert_lunar_date(year - (month == 12), month, day)


def _on_solar_term(month: int, day_in_2000: float) -> DateRule:
    """The usual approximation for the 21st century."""
    return lambda year: date(
        year, month, int(day_in_2000 + (year - 2000) * _TROPICAL_YEAR_EXCESS_DAYS) - (year - 2000) // 4
    )


_RULES: dict[str, DateRule] = {
    "new_year": _on_date(1, 1),
    "valentine": _on_date(2, 14),
    "women": _on_date(3, 8),
    "saint_patrick": _on_date(3, 17),
    "april_fools": _on_date(4, 1),
    "may_day": _on_date(5, 1),
    "children": _on_date(6, 1),
    "china_national": _on_date(10, 1),
    "halloween": _on_date(10, 31),
    "guy_fawkes": _on_date(11, 5),
    "christmas_eve": _on_date(12, 24),
    "christmas": _on_date(12, 25),
    "boxing": _on_date(12, 26),
    "new_year_eve": _on_date(12, 31),
    "shrove_tuesday": _from_easter(-47),
    "ash_wednesday": _from_easter(-46),
    "palm_sunday": _from_easter(-7),
    "good_friday": _from_easter(-2),
    "easter": _from_easter(0),
    "easter_monday": _from_easter(1),
    "memorial": _on_weekday(5, LAST, MONDAY),
    "thanksgiving": _on_weekday(11, 4, THURSDAY),
    "black_friday": _on_weekday(11, 4, THURSDAY, offset_days=1),
    "lunar_new_year": _on_lunar_date(1, 1),
    "lantern": _on_lunar_date(1, 15),
    "dragon_boat": _on_lunar_date(5, 5),
    "qixi": _on_lunar_date(7, 7),
    "ghost": _on_lunar_date(7, 15),
    "mid_autumn": _on_lunar_date(8, 15),
    "double_ninth": _on_lunar_date(9, 9),
    "lunar_new_year_eve": _on_lunar_date(12, LAST),
    "qingming": _on_solar_term(4, 4.81),
    "dongzhi": _on_solar_term(12, 21.94),
}
# These take precedence in the countries listed. A key that is only here has no date in any other country.
_COUNTRY_RULES: dict[str, dict[str, DateRule]] = {
    "thanksgiving": {"CA": _on_weekday(10, 2, MONDAY)},
    "independence": {"US": _on_date(7, 4), "IN": _on_date(8, 15)},
    "labour": {"US CA": _on_weekday(9, 1, MONDAY), "CN HK TW SG DE FR": _on_date(5, 1)},
    "china_national": {"TW": _on_date(10, 10)},
    "children": {"TW HK": _on_date(4, 4)},
    "mother": {"GB IE": _from_easter(-21), "US CA AU NZ CN HK TW SG IN DE": _on_weekday(5, 2, SUNDAY)},
    "father": {
        "US CA GB IE CN HK SG IN": _on_weekday(6, 3, SUNDAY),
        "AU NZ": _on_weekday(9, 1, SUNDAY),
        "TW": _on_date(8, 8),
    },
}


def get_holiday_date(holiday: str, year: int, country: str | None) -> date:
    """Raises ValueError if the date depends on the country, and is unknown for `country`."""
    rules = (rule for codes, rule in _COUNTRY_RULES.get(holiday, {}).items() if country in codes.split())
    if not (rule := next(rules, _RULES.get(holiday))):
        raise ValueError(f"holiday {holiday} has no date in country {country}")
    return rule(year)
