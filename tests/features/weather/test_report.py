"""The wording of a forecast for each topic and period."""

from datetime import date, datetime, timedelta

import pytest

from gateway.features.weather.forecast import Forecast
from gateway.features.weather.report import WeatherReport

pytestmark = pytest.mark.unit

WEDNESDAY = date(2027, 3, 10)
HOURS = range(48)
FORECAST = Forecast(
    current={"temperature_2m": 9, "weather_code": 3, "wind_speed_10m": 5},
    daily={
        "time": [WEDNESDAY + timedelta(offset) for offset in range(5)],
        "weather_code": [3, 61, 3, 73, 3],
        "temperature_2m_min": [2, 3, 1, -4, None],
        "temperature_2m_max": [10, 12, 8, 0, None],
        "precipitation_probability_max": [5, 80, 30, 60, None],
    },
    hourly={  # it rains only on Thursday afternoon
        "time": [datetime(2027, 3, 10) + timedelta(hours=hour) for hour in HOURS],
        "weather_code": [61 if 36 <= hour < 42 else 3 for hour in HOURS],
        "precipitation_probability": [80 if 36 <= hour < 42 else 5 for hour in HOURS],
        "temperature_2m": [hour % 24 / 2 for hour in HOURS],
        "wind_speed_10m": list(HOURS),
    },
)


@pytest.mark.parametrize(
    ("offsets", "part", "topic", "expected"),
    [
        (
            [1],
            None,
            None,
            "tomorrow at home: light rain, 3 to 12 degrees, and the chance of rain is 80 percent.",
        ),
        ([1], "morning", "rain", "rain is unlikely at home tomorrow morning: the chance is 5 percent."),
        ([1], "afternoon", "rain", "rain is likely at home tomorrow afternoon: the chance is 80 percent."),
        ([2], "morning", "rain", "rain is possible at home on Friday: the chance is 30 percent."),
        ([1], None, "snow", "No snow is forecast at home tomorrow: light rain, 3 to 12 degrees."),
        ([1, 2, 3], None, "snow", "snow is likely at home on Saturday: the chance is at most 60 percent."),
        ([0], "night", "temperature", "tonight at home, the high is 12 degrees and the low is 0."),
        ([1], None, "frost", "It stays above freezing at home tomorrow: the low is 3 degrees."),
        ([3], None, "frost", "It will freeze at home on Saturday: the low is -4 degrees."),
        ([1], None, "wind", "tomorrow at home, the wind reaches 47 kilometres an hour."),
        (
            [0, 1, 2, 3],
            None,
            None,
            "from today to Saturday at home: mostly overcast, -4 to 12 degrees."
            " rain is likely tomorrow. snow is likely on Saturday.",
        ),
    ],
)
def test_report_answers_the_topic_for_the_period(offsets, part, topic, expected):
    periods = [FORECAST.summarize_day(WEDNESDAY + timedelta(offset), part) for offset in offsets]
    assert (
        " ".join(WeatherReport("en", "metric", "at home", WEDNESDAY).describe_periods(periods, topic))
        == expected
    )


def test_day_without_data_has_no_period():
    assert [FORECAST.summarize_day(WEDNESDAY + timedelta(offset)) for offset in (-1, 4, 5)] == [None] * 3


def test_rain_that_is_over_is_not_forecast():
    current = FORECAST.current.model_copy(update={"time": datetime(2027, 3, 11, 18, 15)})
    period = FORECAST.model_copy(update={"current": current}).summarize_day(date(2027, 3, 11))
    assert (period.chance, period.code, period.high) == (5, 3, 12)
