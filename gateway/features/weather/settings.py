"""The `[services.weather]` section."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from gateway.core.settings_fields import Section, ServicesExtension
from gateway.privacy.settings import accept_base_url

FORECAST_URL = "https://api.open-meteo.com"
GEOCODING_URL = "https://geocoding-api.open-meteo.com"


class WeatherSettings(Section):
    enabled: bool = True
    latitude: Annotated[float, Field(ge=-90, le=90)] | None = None
    longitude: Annotated[float, Field(ge=-180, le=180)] | None = None
    units: Literal["metric", "imperial"] = "metric"
    url: Annotated[str, accept_base_url(FORECAST_URL, "/v1(/forecast)?")] = FORECAST_URL
    geocoding_url: Annotated[str, accept_base_url(GEOCODING_URL, "/v1(/search)?")] = GEOCODING_URL

    @model_validator(mode="after")
    def _check_coordinates(self) -> Self:
        if (self.latitude is None) != (self.longitude is None):
            raise ValueError("set both latitude and longitude, or neither")
        return self


class WeatherExtension(ServicesExtension):
    weather: WeatherSettings | None = None
