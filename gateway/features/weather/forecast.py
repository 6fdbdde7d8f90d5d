"""Open-Meteo's forecast, and its summary for a day or a part of one. No I/O."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date, datetime, timedelta

from pydantic import BaseModel, NaiveDatetime

FORECAST_DAYS = 16  # the API's limit
DAY_PARTS = {
    "morning": range(6, 12), "afternoon": range(12, 18), "evening": range(18, 22), "night": range(18, 30),
}  # fmt: skip
SNOW_CODES = {71, 73, 75, 77, 85, 86}  # WMO weather codes
FIRST_WET_CODE = 51  # this and every higher code is precipitation

_HOUR = timedelta(hours=1)


class CurrentWeather(BaseModel):
    time: NaiveDatetime | None = None
    temperature_2m: float
    weather_code: int | None
    wind_speed_10m: float


class DailyForecast(BaseModel):
    time: list[date]
    weather_code: list[int | None]
    temperature_2m_min: list[float | None]
    temperature_2m_max: list[float | None]
    precipitation_probability_max: list[float | None]


class HourlyForecast(BaseModel):
    time: list[NaiveDatetime] = []
    weather_code: list[int | None] = []
    temperature_2m: list[float | None] = []
    precipitation_probability: list[float | None] = []
    wind_speed_10m: list[float | None] = []
    relative_humidity_2m: list[float | None] = []
    uv_index: list[float | None] = []


@dataclass(frozen=True, slots=True)
class Period:
    """Each optional value is the maximum, and None if the service has none."""

    day: date
    part: str | None  # a key of DAY_PARTS
    code: int | None
    low: float
    high: float
    chance: float | None  # of rain or snow, in percent
    has_snow: bool
    wind: float | None
    humidity: float | None
    uv_index: float | None


class Forecast(BaseModel):
    """Times are local to the location."""

    current: CurrentWeather
    daily: DailyForecast
    hourly: HourlyForecast = HourlyForecast()

    def summarize_day(self, day: date, part: str | None = None) -> Period | None:
        """Return the whole day if `part` has no data, or None if `day` has none."""
        hourly, indices = self.hourly, self._list_hour_indices(day, DAY_PARTS[part] if part else range(24))

        def select_values[T](series: list[T | None]) -> list[T]:
            return _drop_missing(series[index] for index in indices if index < len(series))

        codes, temperatures = select_values(hourly.weather_code), select_values(hourly.temperature_2m)
        chances = select_values(hourly.precipitation_probability)
        if part and not temperatures:
            return self.summarize_day(day)
        if not part:
            rows = zip(*self.daily.model_dump().values(), strict=False)
            _, code, low, high, chance = next((row for row in rows if row[0] == day), [None] * 5)
            if low is None or high is None:
                return None
            temperatures = [low, high]
            codes, chances = codes or _drop_missing([code]), chances or _drop_missing([chance])
        return Period(
            day,
            part,
            max(codes, default=None),  # a higher code is more severe
            min(temperatures),
            max(temperatures),
            max(chances, default=None),
            not SNOW_CODES.isdisjoint(codes),
            *(
                max(select_values(series), default=None)
                for series in (hourly.wind_speed_10m, hourly.relative_humidity_2m, hourly.uv_index)
            ),
        )

    def _list_hour_indices(self, day: date, hours: range) -> list[int]:
        """Omits the hours that are over: this morning's rain needs no umbrella."""
        midnight, now = datetime.combine(day, datetime.min.time()), self.current.time or datetime.min
        return [
            index
            for index, start in enumerate(self.hourly.time)
            if (start - midnight) // _HOUR in hours and start + _HOUR > now
        ]


def build_query() -> dict[str, str]:
    """The same for every request, so that the service learns nothing but the location."""
    models: dict[str, type[BaseModel]] = {
        "current": CurrentWeather, "daily": DailyForecast, "hourly": HourlyForecast,
    }  # fmt: skip
    fields = {
        name: [field for field in model.model_fields if field != "time"] for name, model in models.items()
    }
    query = {name: ",".join(names) for name, names in fields.items()}
    return query | {"timezone": "auto", "forecast_days": str(FORECAST_DAYS)}


def _drop_missing[T](values: Iterable[T | None]) -> list[T]:
    return [value for value in values if value is not None]
