"""Secrets that were entered in the console. They live in the store, and no operation returns one.

`hearth serve` calls `export_secrets` first. It puts each in the environment variable that the console named
in `hearth.toml`, so that clients read all secrets in one way. Child processes do not inherit them. A secret
is bound to the host that it was entered for, and is sent to no other.
"""

import os
from dataclasses import dataclass
from functools import reduce
from urllib.parse import urlsplit

from gateway.core.errors import AdminError
from gateway.core.settings import Settings
from gateway.privacy.settings import MailExtension
from gateway.store.database import Store

MAX_SECRET_CHARS = 4000  # fits in an HTTP header


@dataclass(frozen=True, slots=True)
class SecretSlot:
    """A settings section that takes a secret."""

    section: str
    address_key: str
    variable_key: str
    variable: str

    def get_host(self, settings: Settings) -> str | None:
        """None if the section is absent."""
        return normalize_host(self._get_value(settings, self.address_key))

    def get_variable_name(self, settings: Settings) -> str | None:
        return self._get_value(settings, self.variable_key)

    def _get_value(self, settings: Settings, key: str) -> str | None:
        section = reduce(getattr, self.section.split("."), settings)
        return getattr(section, key) if section else None


SECRET_SLOTS = {
    slot.section: slot
    for slot in (
        SecretSlot("cloud", "url", "api_key_env", "HEARTH_SAVED_CLOUD_KEY"),
        SecretSlot("services.home", "url", "token_env", "HEARTH_SAVED_HOME_TOKEN"),
        SecretSlot("services.mail", "host", "password_env", "HEARTH_SAVED_MAIL_PASSWORD"),
        SecretSlot("services.pictures", "url", "api_key_env", "HEARTH_SAVED_PICTURES_KEY"),
    )
}


def normalize_host(address: str | None) -> str | None:
    parts = urlsplit(address or "")
    return address and (f"{parts.scheme}://{parts.netloc}" if parts.netloc else address).lower()


def validate_secret(secret: str) -> str:
    secret = secret.strip()
    if len(secret) > MAX_SECRET_CHARS or not secret.isprintable():
        raise AdminError(f"A key is one line of at most {MAX_SECRET_CHARS} characters. Paste it again.")
    return secret


async def find_secret(store: Store, slot: SecretSlot, settings: Settings) -> str:
    """The secret that `settings` would use, from the store or else the environment."""
    variable = slot.get_variable_name(settings)
    if variable != slot.variable:
        return os.environ.get(variable or "", "").strip()
    query = "SELECT value FROM secrets WHERE section = ? AND address = ?"
    return next(
        (row["value"] for row in await store.fetch_rows(query, slot.section, slot.get_host(settings))), ""
    )


async def check_login(store: Store, slot: SecretSlot, settings: Settings, new_secret: str | None) -> None:
    """Home Assistant requires a token. Mail requires both a username and a password, or neither."""
    key = await find_secret(store, slot, settings) if new_secret is None else new_secret
    mail = settings.get_section(MailExtension).mail
    if slot.section == "services.home" and not key:
        raise AdminError("services.home.url: type the access token for this address too.")
    if slot.section == "services.mail" and mail and mail.username and not key:
        raise AdminError("services.mail.host: type the password for this server too.")
    if slot.section == "services.mail" and mail and new_secret and not mail.username:
        raise AdminError("services.mail.username: give the one that goes with the password.")


async def save_secret(store: Store, slot: SecretSlot, settings: Settings, secret: str) -> None:
    address = slot.get_host(settings)
    await store.fetch_rows("INSERT OR REPLACE INTO secrets VALUES (?, ?, ?)", slot.section, address, secret)


async def delete_unused_secrets(store: Store, settings: Settings) -> None:
    for slot in SECRET_SLOTS.values():
        query = "DELETE FROM secrets WHERE section = ? AND address IS NOT ?"
        await store.fetch_rows(query, slot.section, slot.get_host(settings))


async def export_secrets(store: Store, settings: Settings) -> None:
    for slot in SECRET_SLOTS.values():
        if slot.get_variable_name(settings) == slot.variable:
            os.environ[slot.variable] = await find_secret(store, slot, settings)
            os.unsetenv(slot.variable)  # stays in `os.environ`, but child processes do not inherit it
