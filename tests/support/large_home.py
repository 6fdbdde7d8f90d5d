"""A fake home with floors and one entity of each supported type."""

from tests.support.fake_services import CLIMATE, build_home

DIMMED = {"brightness": 102, "color_mode": "color_temp", "color_temp_kelvin": 3000}
HVAC = CLIMATE | {"hvac_modes": ["off", "heat", "cool"], "fan_modes": ["Low", "High"], "fan_mode": "Low"}
# id: name, area, state, other attributes
ENTITIES = {
    "light.kitchen": ("Ceiling", "Kitchen", "on", DIMMED),
    "light.cafe": ("Café Lamp", "Kitchen", "off", {}),
    "light.hall": ("Hall Light", "Hall", "on", {"supported_color_modes": ["onoff"]}),
    "light.bedroom": ("Reading Lamp", "Bedroom", "off", {}),
    "light.second": ("2nd Lamp", "Bedroom", "off", {}),
    "light.study": ("Reading Lamp", "Study", "on", {}),
    "light.desk": ("台灯", "Study", "off", {}),
    "switch.radio": ("Tom & Jerry's Radio", "Study", "off", {}),
    "switch.gate": ("Side Gate", "Hall", "off", {}),
    "fan.bedroom": ("Breeze", "Bedroom", "on", {"percentage": 40}),
    "climate.hall": ("Nest", "Hall", "heat", HVAC),
    "climate.bedroom": ("A/C", "Bedroom", "cool", HVAC),
    "cover.blind": ("Roller", "Kitchen", "open", {"device_class": "blind", "current_position": 70}),
    "cover.curtain": ("Velvet", "Kitchen", "closed", {"device_class": "curtain"}),
    "cover.garage": ("Car Port", "Hall", "open", {"device_class": "garage", "current_position": 100}),
    "valve.garden": ("Garden Tap", None, "closed", {}),
    "valve.barrier": ("Barrier", None, "closed", {}),
    "lock.front": ("Front Door", "Hall", "locked", {}),
    "lock.back": ("Back Door", "Study", "unlocked", {}),
    "binary_sensor.front": ("Front Door", "Hall", "off", {"device_class": "door"}),
    "button.intercom": ("Intercom", "Hall", "unknown", {}),
    "scene.movie": ("Movie", None, "2030-01-01", {}),
    "script.arrive": ("Arrive", None, "off", {}),
    "vacuum.rover": ("Rover", "Hall", "docked", {}),
    "media_player.tv": ("TV", "Bedroom", "playing", {"volume_level": 0.3}),
    "person.jane": ("Jane", None, "home", {}),
}
AREA_ALIASES = {"Kitchen": "厨房", "Hall": "走廊", "Bedroom": "卧室", "Study": "书房"}
LARGE_HOME = build_home(
    ENTITIES, {"Kitchen": "Downstairs", "Hall": "Downstairs", "Bedroom": "Upstairs", "Study": "Upstairs"}
)
for area in LARGE_HOME.areas:
    area["aliases"] = [AREA_ALIASES[area["name"]]]
for floor in LARGE_HOME.floors:
    floor["aliases"] = ["2nd Floor", "二楼"] if floor["name"] == "Upstairs" else []
LARGE_HOME.entries["lock.front"]["aliases"] = ["前门"]
