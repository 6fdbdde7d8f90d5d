"""Resolves a place name with Open-Meteo's geocoder. A region that does not match gives no result."""

import re
from collections.abc import Awaitable, Callable

from pydantic import BaseModel

MAX_RESULTS = 100  # the API's limit
MAX_REGIONS = 3  # after the name; each costs a request
MAX_REGION_WORDS = 2  # in a place without a comma, such as "Concord New Hampshire"


class Location(BaseModel):
    name: str
    latitude: float
    longitude: float
    country: str = ""
    country_code: str = ""
    admin1: str = ""
    admin2: str = ""

    def is_in_region(self, region: str) -> bool:
        regions = (self.country, self.country_code, self.admin1, self.admin2)
        return _normalize_region(region) in map(_normalize_region, filter(None, regions))


class SearchResponse(BaseModel):
    results: list[Location] = []  # omitted when nothing is found


SearchFunction = Callable[[str], Awaitable[list[Location]]]


async def find_location(text: str, search: SearchFunction) -> Location | None:
    """`search` sends its argument as the API's `name` parameter."""
    parts = [name for part in re.split("[,，、]", text) if (name := part.strip().rstrip(".。"))]
    if not 0 < len(parts) <= MAX_REGIONS + 1:
        return None
    if locations := await _search_in_regions(parts[0], parts[1:], search):
        return locations[0]
    words = parts[0].split()
    for word_count in range(1, min(MAX_REGION_WORDS + 1, len(words))) if len(parts) == 1 else ():
        if locations := await search(f"{' '.join(words[:-word_count])}, {' '.join(words[-word_count:])}"):
            return locations[0]
    return None


async def _search_in_regions(name: str, regions: list[str], search: SearchFunction) -> list[Location]:
    """The API reads one region and ignores the rest, so each is sent separately."""
    if not regions:
        return await search(name)
    candidates: list[Location] | None = None
    for region in regions:
        abbreviated = region.replace(".", "") if re.fullmatch(r"(?:\w\.)+\w?", region) else region
        # The API knows no counties, reads "DE" as Delaware only, and before July 2026 knew no regions.
        matches = await search(f"{name}, {abbreviated}") or [
            location for location in await search(name) if location.is_in_region(abbreviated)
        ]
        candidates = matches if candidates is None else [item for item in candidates if item in matches]
        if not candidates:
            break
    return candidates or []


def _normalize_region(region: str) -> str:
    return re.sub(r"^county | county$|(?<=..)[省市县縣]$", "", region.casefold())
