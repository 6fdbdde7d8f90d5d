"""Persistence of the credentials that pairing produces."""

import json
import os
import ssl
from dataclasses import dataclass, field
from pathlib import Path

from hearth_satellite.errors import UnpairedError
from hearth_satellite.hub_client import HubClient

FILE_NAME = "identity.json"


@dataclass(frozen=True)
class Credentials:
    hub: HubClient
    id: str
    token: str = field(repr=False)
    key: str = field(default="", repr=False)  # authorizes fetching a new token after rotation


def load_credentials(directory: Path) -> Credentials:
    try:
        fields = json.loads((directory / FILE_NAME).read_bytes())
        hub = HubClient.from_json(fields["hub"])
        assert hub.tls_context
        return Credentials(hub, fields["id"], fields["token"], fields.get("key", ""))
    except FileNotFoundError:
        raise UnpairedError("This satellite is not paired. Run `hearth-satellite pair`.") from None
    except ValueError, TypeError, KeyError, ssl.SSLError:
        raise UnpairedError(f"{directory / FILE_NAME} is corrupt. Run `hearth-satellite pair`.") from None


def save_credentials(directory: Path, credentials: Credentials) -> None:
    """Write atomically, so that a power failure leaves either the old or the new file."""
    directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    fields = {"id": credentials.id, "token": credentials.token, "key": credentials.key}
    temporary_path = directory / f"{FILE_NAME}.new"
    with os.fdopen(os.open(temporary_path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "w") as file:
        json.dump({"hub": credentials.hub.to_json()} | fields, file, indent=2)
        file.flush()
        os.fsync(file.fileno())
    temporary_path.replace(directory / FILE_NAME)
