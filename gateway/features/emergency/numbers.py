"""Looks up the emergency numbers of a time zone."""

import tomllib
from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from importlib.resources import files
from pathlib import Path


@dataclass(frozen=True, slots=True)
class EmergencyNumbers:
    """A number is empty if it is unknown, or the same as `general`."""

    general: str = ""
    fire: str = ""
    police: str = ""
    crisis: str = ""
    countries: Sequence[str] = ()
    zones: Sequence[str] = ()

    def get_number(self, kind: str) -> str:
        return {"fire": self.fire, "police": self.police}.get(kind) or self.general


def load_numbers(zone_name: str) -> EmergencyNumbers:
    """Blocking."""
    rows = (
        line.split("\t")
        for line in files("tzdata.zoneinfo").joinpath("zone.tab").read_text("utf-8").splitlines()
    )
    country = next((row[0] for row in rows if row[2:3] == [zone_name]), None)
    for region in tomllib.loads(Path(__file__).with_suffix(".toml").read_text("utf-8"))["regions"]:
        numbers = EmergencyNumbers(**region)
        if country in numbers.countries or any(fnmatchcase(zone_name, pattern) for pattern in numbers.zones):
            return numbers
    return EmergencyNumbers()
