"""Words a forecast as a short answer to what was asked. No I/O."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date

from gateway.features.weather.forecast import FIRST_WET_CODE, SNOW_CODES, CurrentWeather, Period
from gateway.locales.loader import load_locale_file
from gateway.tools.response_formatter import FORMATTERS

TOPICS = ("rain", "snow", "frost", "temperature", "wind", "sun", "humidity")
LIKELY_PERCENT, POSSIBLE_PERCENT = 50, 20  # chances of precipitation
FREEZING_POINTS = {"metric": 0, "imperial": 32}
MIN_PROTECTION_UV_INDEX = 3  # sun protection is commonly advised from this index
MAX_DETAILED_DAYS = 3  # a longer range is summarized
MAX_NAMED_DAYS = 7  # a weekday's name is unambiguous for this long

_LOCALE_DATA = load_locale_file("weather")


@dataclass(frozen=True)
class WeatherReport:
    language: str
    units: str
    place: str  # with its preposition
    today: date  # at the location, unless the request names a date

    def describe_periods(self, periods: Sequence[Period], topic: str | None) -> list[str]:
        first, last = periods[0], periods[-1]
        when = self._format_when(first)
        if len(periods) > 1:
            when = self._render_text(
                "weather_range", first=self._name_day(first.day), last=self._name_day(last.day)
            )
        low, high = min(period.low for period in periods), max(period.high for period in periods)
        [(code, _)] = Counter(period.code for period in periods).most_common(1)
        slots = {"when": when, "low": round(low), "high": round(high), "sky": self._describe_sky(code)}
        if len(periods) > 1:
            slots["sky"] = self._render_text("weather_mostly", sky=slots["sky"])
        if topic == "snow" and not any(period.has_snow for period in periods):
            return [self._render_text("weather_no_snow", **slots)]
        if topic in ("rain", "snow"):
            selected = [period for period in periods if topic == "rain" or period.has_snow]
            return [self._describe_precipitation(selected, when, is_range=len(periods) > 1)]
        if topic == "frost":
            is_freezing = round(low) <= FREEZING_POINTS[self.units]
            return [self._render_text("weather_frost" if is_freezing else "weather_no_frost", **slots)]
        if topic == "temperature":
            return [self._render_text("weather_temperature", **slots)]
        if topic:
            name = "uv_index" if topic == "sun" else topic
            values = [value for period in periods if (value := getattr(period, name)) is not None]
            if values:
                value = round(max(values))
                is_strong_sun = topic == "sun" and value >= MIN_PROTECTION_UV_INDEX
                return [
                    self._render_text(
                        "weather_strong_sun" if is_strong_sun else f"weather_{topic}", value=value, **slots
                    )
                ]
        if len(periods) > MAX_DETAILED_DAYS:
            return [self._render_text("weather_summary", **slots), *self._list_wet_days(periods)]
        return [self._describe_period(period, has_place=period is first) for period in periods]

    def describe_current(self, current: CurrentWeather, topic: str | None) -> str:
        code = current.weather_code
        template = "weather_now_wind" if topic == "wind" else "weather_now"
        if topic in ("rain", "snow") and code is not None and code < FIRST_WET_CODE:
            template = "weather_now_dry"
        elif topic == "snow" and code in SNOW_CODES:
            template = "weather_now_snow"
        temperature, wind = round(current.temperature_2m), round(current.wind_speed_10m)
        return self._render_text(template, sky=self._describe_sky(code), temperature=temperature, value=wind)

    def _describe_period(self, period: Period, *, has_place: bool) -> str:
        is_wet = (period.chance or 0) >= POSSIBLE_PERCENT
        return self._render_text(
            "weather_wet_day" if is_wet else "weather_summary",
            when=self._format_when(period),
            sky=self._describe_sky(period.code),
            low=round(period.low),
            high=round(period.high),
            chance=round(period.chance or 0),
            kind=self._name_precipitation(period),
            place=self.place if has_place else "",
        )

    def _describe_precipitation(self, periods: Sequence[Period], when: str, *, is_range: bool) -> str:
        wettest = max(periods, key=lambda period: period.chance or 0)
        if wettest.chance is None:
            return self._describe_period(wettest, has_place=True)
        threshold = LIKELY_PERCENT if wettest.chance >= LIKELY_PERCENT else POSSIBLE_PERCENT
        wet = [period for period in periods if (period.chance or 0) >= threshold]
        if is_range and wet:
            when = self._format_days(wet)
        template = "unlikely" if not wet else "likely" if threshold == LIKELY_PERCENT else "possible"
        chance = self._render_text(
            "weather_up_to" if is_range else "weather_chance", chance=round(wettest.chance)
        )
        return self._render_text(
            f"weather_{template}", kind=self._name_precipitation(wettest), when=when, chance=chance
        )

    def _list_wet_days(self, periods: Sequence[Period]) -> list[str]:
        wet = [period for period in periods if (period.chance or 0) >= LIKELY_PERCENT]
        kinds = dict.fromkeys(map(self._name_precipitation, wet))
        return [
            self._render_text("weather_wet_days", kind=kind, when=self._format_days(days))
            for kind in kinds
            if (days := [period for period in wet if self._name_precipitation(period) == kind])
        ]

    def _format_days(self, periods: Sequence[Period]) -> str:
        if len(periods) > MAX_DETAILED_DAYS:
            return self._render_text(
                "weather_many_days", count=len(periods), first=self._format_when(periods[0])
            )
        return FORMATTERS[self.language].format_list([self._format_when(period) for period in periods])

    def _format_when(self, period: Period) -> str:
        offset_days, day = (period.day - self.today).days, self._name_day(period.day)
        if period.part and offset_days == 0:
            return self._render_text(f"weather_this_{period.part}")
        day = (
            self._render_text("weather_part", day=day, part=self._render_text(f"weather_{period.part}"))
            if period.part
            else day
        )
        return day if offset_days <= 1 else self._render_text("weather_on", day=day)

    def _name_day(self, day: date) -> str:
        formatter, offset_days = FORMATTERS[self.language], (day - self.today).days
        if offset_days <= 1:
            return formatter.format_date(day, self.today)
        template = "weather_weekday" if offset_days < MAX_NAMED_DAYS else "weather_date"
        return self._render_text(template, **formatter.language.get_date_slots(day))

    def _name_precipitation(self, period: Period) -> str:
        return self._render_text("weather_snow_noun" if period.has_snow else "weather_rain_noun")

    def _describe_sky(self, code: int | None) -> str:
        names = (name for name, codes in _LOCALE_DATA[self.language]["conditions"].items() if code in codes)
        return next(names, self._render_text("weather_unknown_sky"))

    def _render_text(self, template: str, **slots: object) -> str:
        formatter = FORMATTERS[self.language]
        defaults = {"place": self.place, "speed": formatter.phrases[f"weather_{self.units}_speed"]}
        return formatter.render_text(template, **defaults | slots)
