"""A loopback Open-Meteo. Every number of a forecast identifies its day, and whether it is for home."""

from contextlib import asynccontextmanager
from datetime import timedelta

from aiohttp import web
from aiohttp.test_utils import TestServer

from gateway.locales.normalization import normalize_text

HOME_LATITUDE, OTHER_LATITUDE = 51.5, 10.0
RAIN_CODE = 61


def get_forecast_value(day_index, *, is_home):
    """Above 31, so that it differs from any day of the month in the reply."""
    return (40 if is_home else 70) + day_index


@asynccontextmanager
async def serve_weather(places, today):
    """Yield `[services.weather]`. The geocoder knows only `places`, so a misparsed name finds nothing."""
    names = {normalize_text(place): place for place in places}

    async def search_places(request):
        name = names.get(normalize_text(request.query["name"]))
        location = {"name": name, "latitude": OTHER_LATITUDE, "longitude": 0}
        return web.json_response({"results": [location]} if name else {})

    async def get_forecast(request):
        query = request.query
        days = [today + timedelta(index) for index in range(int(query.get("forecast_days", 7)))]

        def get_value(field, day):
            if field == "weather_code":
                return RAIN_CODE
            return get_forecast_value((day - today).days, is_home=float(query["latitude"]) == HOME_LATITUDE)

        daily = {field: [get_value(field, day) for day in days] for field in query["daily"].split(",")}
        current = {field: get_value(field, today) for field in query["current"].split(",")}
        return web.json_response({"current": current, "daily": daily | {"time": list(map(str, days))}})

    app = web.Application()
    app.add_routes([web.get("/v1/search", search_places), web.get("/v1/forecast", get_forecast)])
    async with TestServer(app) as server:
        url = f"http://127.0.0.1:{server.port}"
        yield {"url": url, "geocoding_url": url, "latitude": HOME_LATITUDE, "longitude": 0}
