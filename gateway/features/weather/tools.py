"""The `get_weather` tool."""

from dataclasses import dataclass, replace
from datetime import date, timedelta
from functools import partial

from gateway.core.clock import Clock
from gateway.core.settings import Settings
from gateway.features.weather.forecast import DAY_PARTS, FORECAST_DAYS, Forecast, build_query
from gateway.features.weather.geocoding import MAX_RESULTS, Location, SearchResponse, find_location
from gateway.features.weather.report import TOPICS, WeatherReport
from gateway.features.weather.settings import WeatherSettings
from gateway.privacy.service_http_client import ServiceEndpoint, ServiceHttpClient
from gateway.tools.response_formatter import FORMATTERS
from gateway.tools.schemas import build_string_schema, build_tool_spec
from gateway.tools.service_errors import wrap_service_errors
from gateway.tools.tool import Arguments, Tool, ToolContext, ToolResult

COORDINATE_DECIMALS = 1  # about 11 km, which identifies a town but not a street
CACHE_TTL_SECONDS = 600
UNIT_PARAMETERS = {"metric": {}, "imperial": {"temperature_unit": "fahrenheit", "wind_speed_unit": "mph"}}

_ARGUMENTS = {
    "place": build_string_schema("A town, or 'town, state or country'. Leave it out for home", 100),
    "day": {"type": "string", "format": "date", "maxLength": 10, "description": "Default: today"},
    "days": {
        "type": "integer",
        "minimum": 1,
        "maximum": FORECAST_DAYS,
        "description": "How many, from `day`",
    },
    "part": {"type": "string", "enum": list(DAY_PARTS)},
    "topic": {"type": "string", "enum": list(TOPICS)},
}


@dataclass(frozen=True)
class WeatherTools:
    settings: WeatherSettings
    client: ServiceHttpClient
    hub_settings: Settings
    clock: Clock

    def build_tool(self) -> Tool:
        description = "Get the weather now and the forecast: temperature, rain, snow and wind."
        return Tool(
            build_tool_spec("get_weather", description, _ARGUMENTS),
            "weather",
            wrap_service_errors("weather_failed", self._get_weather),
            risk="low",
            min_role="guest",
            read_only=True,
            destination=self.settings.url,
            public=True,
            cache_seconds=CACHE_TTL_SECONDS,
            describe_call=_describe_call,
        )

    async def _get_weather(self, arguments: Arguments, context: ToolContext) -> ToolResult:
        formatter, settings = FORMATTERS[context.caller.language], self.settings
        today = self.clock.get_datetime(self.hub_settings.zone).date()
        try:
            first_day = date.fromisoformat(arguments["day"]) if "day" in arguments else today
        except ValueError:
            return formatter.build_result("weather_ask_day")
        if first_day < today:
            return formatter.build_result("weather_past")
        if (first_day - today).days >= FORECAST_DAYS:
            return formatter.build_result("weather_too_far", days=FORECAST_DAYS)
        if name := arguments.get("place", "").strip():
            if not (location := await find_location(name, partial(self._search_locations, context))):
                return formatter.build_error("weather_no_place", "Try a nearby town's name.", place=name)
            place = formatter.render_text("weather_in", name=_format_location(location, name, context))
        elif settings.latitude is not None and settings.longitude is not None:
            location = Location(name="", latitude=settings.latitude, longitude=settings.longitude)
            place = formatter.render_text("weather_home")
        else:
            return formatter.build_result("weather_ask_place")
        forecast = await self._fetch_forecast(context, location)
        if "day" not in arguments and forecast.daily.time:
            first_day = today = forecast.daily.time[0]  # the date differs in a distant time zone
        report = WeatherReport(context.caller.language, settings.units, place, today)
        if not (sentences := _describe_forecast(report, forecast, first_day, arguments)):
            return formatter.build_result("weather_no_forecast")
        message = formatter.join_sentences(*sentences, formatter.render_text("weather_credit"))
        return ToolResult("ok", message, values=(location.name,) if name else ())

    async def _fetch_forecast(self, context: ToolContext, location: Location) -> Forecast:
        query = {
            "latitude": f"{location.latitude:.{COORDINATE_DECIMALS}f}",
            "longitude": f"{location.longitude:.{COORDINATE_DECIMALS}f}",
        }
        query |= build_query() | UNIT_PARAMETERS[self.settings.units]
        body = await self._fetch_body(context, f"{self.settings.url}/v1/forecast", query)
        return Forecast.model_validate_json(body)

    async def _search_locations(self, context: ToolContext, name: str) -> list[Location]:
        query = {"name": name, "count": str(MAX_RESULTS), "language": context.caller.language}
        body = await self._fetch_body(context, f"{self.settings.geocoding_url}/v1/search", query)
        return SearchResponse.model_validate_json(body).results

    async def _fetch_body(self, context: ToolContext, url: str, query: dict[str, str]) -> bytes:
        egress_context = context.create_egress_context("weather")
        return (await self.client.get(egress_context, ServiceEndpoint(url), query)).body


def _describe_forecast(
    report: WeatherReport, forecast: Forecast, first_day: date, arguments: Arguments
) -> list[str]:
    """Starts with the current weather if the request is about all of today."""
    days = [first_day + timedelta(offset) for offset in range(int(arguments.get("days", 1)))]
    part, topic = arguments.get("part"), arguments.get("topic")
    if not (periods := [period for day in days if (period := forecast.summarize_day(day, part))]):
        return []
    if days != [report.today] or part:
        return report.describe_periods(periods, topic)
    later = replace(report, place="").describe_periods(periods, topic)
    return [report.describe_current(forecast.current, topic), *later]


def _format_location(location: Location, requested_name: str, context: ToolContext) -> str:
    """Adds the region, so that the listener can tell if it is another town of that name."""
    has_region = len(requested_name) > len(location.name)
    region = location.admin1 if has_region or location.country_code == "US" else location.country
    if region in ("", location.name):
        return location.name
    formatter = FORMATTERS[context.caller.language]
    return formatter.render_text("weather_town_and_region", name=location.name, region=region)


def _describe_call(arguments: Arguments, context: ToolContext) -> str:
    template = "weather_describe_place" if arguments.get("place") else "weather_describe_home"
    return FORMATTERS[context.caller.language].render_text(template, place=arguments.get("place"))
