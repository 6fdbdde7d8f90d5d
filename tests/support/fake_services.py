"""Fakes that follow the documented APIs of Home Assistant, Open-Meteo, SearXNG, ntfy, OpenAI and SMTP."""

import asyncio
import base64
import email
import email.policy
import threading
from dataclasses import dataclass
from typing import NamedTuple

from aiohttp import web
from aiosmtpd.controller import Controller

from tests.support.daemon_process import get_free_port
from tests.support.fake_servers import PNG

TOKEN = "ha-secret-token"
AREAS = [
    {"area_id": "kitchen", "name": "Kitchen", "aliases": ["厨房"], "floor_id": "ground"},
    {"area_id": "living", "name": "Living Room", "aliases": ["客廳"]},
]
FLOORS = [{"floor_id": "ground", "name": "Ground Floor", "aliases": []}]
CLIMATE = {
    "min_temp": 7,
    "max_temp": 35,
    "temperature": 20,
    "current_temperature": 19.5,
    "supported_features": 1,
}
# id: name, area, state, other attributes
ENTITIES = {
    "light.ceiling": ("Ceiling", "kitchen", "on", {}),
    "light.counter": ("Counter Strip", "kitchen", "off", {}),
    "light.lamp_1": ("Lamp 1", "living", "off", {}),
    "light.lamp_2": ("Lamp 2", "living", "off", {}),
    "light.shed": ("Shed Light", None, "unavailable", {}),
    "light.hidden": ("Study Light", "kitchen", "on", {}),
    "switch.kettle": ("Kettle", "kitchen", "off", {}),
    "switch.relay": ("Side Gate", "kitchen", "off", {}),
    "switch.shelly": ("Shelly", None, "off", {}),
    "climate.main": ("Main", "living", "heat", CLIMATE),
    "cover.blind": ("Big Blind", "living", "open", {"device_class": "blind"}),
    "cover.garage": ("Car Port", None, "closed", {"device_class": "garage"}),
    "cover.group": ("Every Shutter", None, "closed", {"entity_id": ["cover.blind", "cover.garage"]}),
    "lock.front": ("Front Door", None, "locked", {}),
    "scene.movie": ("Movie", None, "unknown", {"entity_id": ["light.lamp_1"]}),
    "scene.welcome": ("Welcome", None, "unknown", {"entity_id": ["light.lamp_1", "lock.hidden"]}),
    "script.arrive": ("Arrive", None, "off", {}),
    "sensor.warmth": (
        "Probe",
        "kitchen",
        "21.50",
        {"device_class": "temperature", "unit_of_measurement": "°C"},
    ),
}
STATES = [
    {"entity_id": entity_id, "state": state, "attributes": {"friendly_name": name} | attributes}
    for entity_id, (name, _, state, attributes) in ENTITIES.items()
]
# An entity's area may come from its device.
DEVICES = [{"id": area["area_id"], "area_id": area["area_id"]} for area in AREAS]
ENTRIES = {
    entity_id: {"area_id": None, "device_id": area, "aliases": ["前门"] * (entity_id == "lock.front")}
    for entity_id, (_, area, _, _) in ENTITIES.items()
    if "hidden" not in entity_id
}
# A child device has no area of its own, and inherits its parent's.
DEVICES.append({"id": "outlet", "area_id": None, "parent_device_id": "kitchen"})
ENTRIES["light.counter"]["device_id"] = "outlet"
# In the geocoder's order: name, latitude, longitude, county, state, its abbreviation, country, its code
TOWNS = [
    ("Paris", 48.85341, 2.3488, "", "Île-de-France", "", "France", "FR"),
    ("Paris", 33.66094, -95.55551, "Lamar", "Texas", "TX", "United States", "US"),
    ("Portland", 45.5, -122.7, "Multnomah", "Oregon", "OR", "United States", "US"),
    ("Portland", 43.7, -70.3, "Cumberland", "Maine", "ME", "United States", "US"),
    ("Portland", -38.3, 141.6, "Glenelg", "Victoria", "VIC", "Australia", "AU"),
    ("Berlin", 52.5, 13.4, "", "Land Berlin", "", "Germany", "DE"),
    ("Berlin", 44.5, -71.2, "Coos", "New Hampshire", "NH", "United States", "US"),
    ("Dover", 39.2, -75.5, "Kent", "Delaware", "DE", "United States", "US"),
    ("朝阳", 39.9, 116.4, "", "北京市", "", "中国", "CN"),
    ("朝阳", 41.6, 120.5, "", "辽宁", "", "中国", "CN"),
]
ARTICLE = (
    "<html><head><title>Rye bread</title></head><body><nav>Home | Shop</nav><article><h1>Rye bread</h1>"
    + "<p>Feed the starter the night before, and keep it <b>warm</b> until it has doubled in size.</p>" * 3
    + "<h2>Baking</h2><p>Bake the loaf for an hour, and let it rest for a whole day before you cut it. "
    "The crème of the crust softens as it rests, and the crumb sets.</p></article></body></html>"
)


def build_icalendar(*events):
    body = "".join(f"BEGIN:VEVENT\n{event.strip()}\nEND:VEVENT\n" for event in events)
    return f"BEGIN:VCALENDAR\nVERSION:2.0\nPRODID:test\n{body}END:VCALENDAR\n".replace("\n", "\r\n")


def search_towns(text):
    """One region is read. A state's abbreviation has priority, and an unknown region matches nothing."""
    name, region = (part.strip().casefold() for part in f"{text},".split(",")[:2])
    is_abbreviation = any(town[5].casefold() == region for town in TOWNS)
    fields = ("name", "latitude", "longitude", "admin2", "admin1", "", "country", "country_code")
    results = []
    for town in TOWNS:
        aliases = [town[5]] if is_abbreviation else [town[4], *town[6:], *["USA"] * (town[7] == "US")]
        if town[0].casefold().startswith(name) and (not region or region in map(str.casefold, aliases)):
            results.append({key: value for key, value in zip(fields, town, strict=True) if key and value})
    return results


def is_valid_temperature_call(data, states):
    """Each field needs its feature bit, and a range needs both of its bounds."""
    setpoints = {key: value for key, value in data.items() if key != "entity_id"}
    feature = {("temperature",): 1, ("target_temp_high", "target_temp_low"): 2}.get(
        tuple(sorted(setpoints)), 0
    )
    return setpoints.get("target_temp_low", 0) <= setpoints.get("target_temp_high", 0) and all(
        state["attributes"]["supported_features"] & feature
        and all(
            state["attributes"]["min_temp"] <= value <= state["attributes"]["max_temp"]
            for value in setpoints.values()
        )
        for state in states
        if state["entity_id"] in data["entity_id"]
    )


class FakeHome(NamedTuple):
    """Home Assistant's states and registries. `entries` holds the exposed entities."""

    states: list
    entries: dict
    devices: list
    areas: list
    floors: list


DEFAULT_HOME = FakeHome(STATES, ENTRIES, DEVICES, AREAS, FLOORS)


def build_home(entities, area_floors):
    """`entities` maps each id to a tuple as in ENTITIES, and `area_floors` each area to a floor or None."""
    return FakeHome(
        [
            {"entity_id": entity_id, "state": state, "attributes": {"friendly_name": name} | attributes}
            for entity_id, (name, _, state, attributes) in entities.items()
        ],
        {entity_id: {"area_id": area} for entity_id, (_, area, _, _) in entities.items()},
        [],
        [{"area_id": area, "name": area, "floor_id": floor} for area, floor in area_floors.items()],
        [{"floor_id": floor, "name": floor} for floor in set(area_floors.values()) if floor],
    )


@dataclass
class RecordedRequest:
    url: str
    path: str
    query: dict
    headers: dict
    body: object


class FakeServices:
    def __init__(self):
        self.port, self.requests, self.emails, self.failing_paths = get_free_port(), [], [], set()
        self.url, self.home = f"http://127.0.0.1:{self.port}", DEFAULT_HOME
        self._loop = asyncio.new_event_loop()
        threading.Thread(target=self._loop.run_forever, daemon=True).start()
        asyncio.run_coroutine_threadsafe(self._start_server(), self._loop).result()
        self.smtp = Controller(self, "127.0.0.1", get_free_port(), server_hostname="test", ready_timeout=30)
        self.smtp.start()

    async def _start_server(self):
        app = web.Application()
        app.router.add_get("/api/websocket", self._handle_websocket)
        app.router.add_route("*", "/{path:.*}", self._handle_request)
        self._runner = web.AppRunner(app)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", self.port).start()

    def close(self):
        self.smtp.stop()
        asyncio.run_coroutine_threadsafe(self._runner.cleanup(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)

    def get_requests(self, prefix):
        return [item for item in self.requests if item.path.startswith(prefix)]

    @property
    def service_calls(self):
        return [
            (item.path.removeprefix("/api/services/"), item.body)
            for item in self.get_requests("/api/services/")
        ]

    async def handle_DATA(self, _server, _session, envelope):
        self.emails.append(
            (envelope, email.message_from_bytes(envelope.content, policy=email.policy.default))
        )
        return "250 OK"

    async def _handle_websocket(self, request):
        await (websocket := web.WebSocketResponse()).prepare(request)
        await websocket.send_json({"type": "auth_required"})
        is_authorized = (await websocket.receive_json()) == {"type": "auth", "access_token": TOKEN}
        await websocket.send_json({"type": "auth_ok" if is_authorized else "auth_invalid"})
        async for message in websocket:
            command = message.json()
            result = {
                "get_states": self.home.states,
                "homeassistant/expose_entity/list": {
                    "exposed_entities": {item: {"conversation": True} for item in self.home.entries}
                    | {"light.hidden": {"cloud.alexa": True}}
                },
                "config/entity_registry/get_entries": {
                    item: self.home.entries.get(item) for item in command.get("entity_ids", ())
                },
                "config/device_registry/list": self.home.devices,
                "config/area_registry/list": self.home.areas,
                "config/floor_registry/list": self.home.floors,
            }[command["type"]]
            await websocket.send_json(
                {"id": command["id"], "type": "result", "success": is_authorized, "result": result}
            )
        return websocket

    async def _handle_request(self, request):
        path, query = request.path, dict(request.query)
        body = await (request.json() if request.content_type == "application/json" else request.text())
        if path in self.failing_paths:
            return web.Response(status=429)
        self.requests.append(
            RecordedRequest(self.url + request.raw_path, path, query, dict(request.headers), body)
        )
        if path.startswith("/api/"):
            if request.headers.get("Authorization") != f"Bearer {TOKEN}":
                return web.Response(status=401)
            if path == "/api/services/climate/set_temperature" and not is_valid_temperature_call(
                body, self.home.states
            ):
                return web.Response(status=400)
            return web.json_response(
                next((state for state in self.home.states if path == f"/api/states/{state['entity_id']}"), [])
            )
        match path:
            case "/v1/search":
                towns = search_towns(query["name"])
                return web.json_response({"results": towns} if towns else {})
            case "/v1/forecast":
                now = {"temperature_2m": 11.6, "weather_code": 3, "wind_speed_10m": 14.2}
                days = {
                    "weather_code": [61], "temperature_2m_min": [-0.2], "temperature_2m_max": [12.7],
                    "precipitation_probability_max": [80],
                }  # fmt: skip
                daily = {"time": ["2030-01-31"]} | {name: days[name] for name in query["daily"].split(",")}
                return web.json_response(
                    {"current": {field: now[field] for field in query["current"].split(",")}, "daily": daily}
                )
            case "/search" if query.get("format") == "json":
                hit = {"url": "https://example.org/tides", "title": "Tides", "content": "High water at noon."}
                return web.json_response({"query": query["q"], "results": [hit], "answers": []})
            case "/v1/images/generations":
                returns_url = "linked" in body["prompt"]
                image = (
                    {"url": f"{self.url}/image"}
                    if returns_url
                    else {"b64_json": base64.b64encode(PNG).decode()}
                )
                return web.json_response({"created": 1, "data": [image]})
            case "/image":
                return web.Response(body=PNG)
            case "/private-feed.ics":
                return web.Response(
                    text=build_icalendar("UID:s\nSUMMARY:Sports day\nDTSTART;VALUE=DATE:20300612")
                )
            case "/article":
                return web.Response(text=ARTICLE, content_type="text/html", charset="iso-8859-1")
            case "/huge":
                return web.Response(body=bytes(5 << 20), content_type="text/plain")
            case "/redirect":
                return web.Response(status=302, headers={"Location": query.get("to", "/redirect")})
        return web.json_response({})
