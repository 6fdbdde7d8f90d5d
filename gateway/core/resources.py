"""Locations of the data files that ship with Hearth, and the languages that they define."""

from pathlib import Path
from typing import TYPE_CHECKING, Literal

PACKAGE_DIRECTORY = Path(__file__).parents[1]
_WHEEL_DIRECTORY = PACKAGE_DIRECTORY / "shipped"
# Holds models/, skills/, systemd/ and firmware/: inside the package in a wheel, beside it in a checkout.
RESOURCE_DIRECTORY = _WHEEL_DIRECTORY if _WHEEL_DIRECTORY.is_dir() else PACKAGE_DIRECTORY.parent
LOCALE_DIRECTORY = PACKAGE_DIRECTORY / "locales"
DEFAULT_LANGUAGE = "en"
LANGUAGE_CODES = tuple(sorted(path.parent.name for path in LOCALE_DIRECTORY.glob("*/common.toml")))

if TYPE_CHECKING:
    LanguageCode = str
else:
    LanguageCode = Literal[*LANGUAGE_CODES]
