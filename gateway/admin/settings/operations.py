"""Operations on settings. A change is validated, saved, and then tested by a restart."""

import asyncio
import tempfile
import time
import tomllib
import zoneinfo
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any, get_args

from pydantic import BaseModel

from gateway.admin.operations.restart import RestartSignal
from gateway.admin.settings import rollback, secrets
from gateway.admin.settings.secrets import SECRET_SLOTS
from gateway.agent.cloud.connection_test import check_provider
from gateway.agent.cloud.presets import PRESETS
from gateway.core import model_catalogue
from gateway.core.declarations import Json, declare_operation
from gateway.core.errors import AdminError
from gateway.core.paths import DataPaths
from gateway.core.resources import LANGUAGE_CODES
from gateway.core.settings import DEFAULT_CHAT_MODEL, Settings, WakeWordSettings, load_settings
from gateway.core.settings.speech import AsrSettings, VoiceSettings
from gateway.core.toml_editor import edit_toml
from gateway.deploy import provision
from gateway.features.weather.settings import WeatherSettings
from gateway.fleet.device_registry import DeviceRegistry
from gateway.locales import LANGUAGES
from gateway.privacy.egress import EgressGateway
from gateway.store.database import Store

Changes = dict[str, str | bool | int | float | list[str] | None]  # a section's key enables or disables it


@cache
def _load_groups() -> list[dict[str, Json]]:
    groups: list[Json] = tomllib.loads(Path(__file__).with_name("form.toml").read_text("utf-8"))["groups"]
    groups[0]["fields"][1:1] = [  # one voice per language, after the field `language`
        {"key": f"voice.{code}", "label": f"{item.display_name} voice", "kind": "choice", "offers": code}
        for code, item in LANGUAGES.items()
    ]
    next(group for group in groups if group["title"] == "Speech servers")["fields"] += [
        {
            "key": f"voice.server_voices.{code}",
            "label": f"Server's voice for {item.display_name}",
            "kind": "text",
        }
        for code, item in LANGUAGES.items()
    ]
    return groups


def _list_choices() -> dict[str, list[str]]:
    def list_models(*kinds: str) -> list[str]:
        return [entry.name for entry in model_catalogue.load_catalogue().values() if entry.kind in kinds]

    def list_literals(section: type[BaseModel], key: str) -> list[str]:
        return list(get_args(section.model_fields[key].annotation))

    return {
        "languages": list(LANGUAGE_CODES),
        "zones": sorted(zoneinfo.available_timezones()),
        "wake_words": list_literals(WakeWordSettings, "word"),
        "asr_engines": list_literals(AsrSettings, "engine"),
        "builtin_asr_engines": list_literals(AsrSettings, "fallback"),
        "tts_engines": list_literals(VoiceSettings, "engine"),
        "units": list_literals(WeatherSettings, "units"),
        "chat_models": [DEFAULT_CHAT_MODEL, *list_models("chat")],
        "asr_models": list_models(*model_catalogue.list_asr_engines()),
    } | {code: [name for name in list_models("voice") if name.startswith(code)] for code in LANGUAGE_CODES}


def _get_value(section: Any, key: str) -> Json:
    """Looks up a dotted `key`. Within an absent section it returns the default."""
    name, _, rest = key.partition(".")
    value = getattr(section, name, None)
    if rest and value is None:
        value = get_args(type(section).model_fields[name].annotation)[0].model_construct()
    return _get_value(value, rest) if rest else value


def _is_enabled(settings: Settings, key: str) -> bool:
    return (section := _get_value(settings, key)) is not None and getattr(section, "enabled", True)


def _build_form(paths: DataPaths) -> tuple[Settings, list[dict[str, Json]]]:
    settings, choices = load_settings(paths.settings_file), _list_choices()

    def fill_field(field: dict[str, Json]) -> Json:
        value = _get_value(settings, field["key"])
        displayed = f"{value:%H:%M}" if hasattr(value, "hour") else value
        return field | {"value": displayed, "offers": choices.get(field.get("offers", ""), [])}

    return settings, [
        group
        | {"fields": [fill_field(field) for field in group["fields"]]}
        | {"on": "section" not in group or _is_enabled(settings, group["section"])}
        for group in _load_groups()
    ]


@declare_operation(console=True)
async def get_settings_form(paths: DataPaths, store: Store, /) -> Json:
    """Reports whether each secret is set, and never its value."""
    settings, groups = await asyncio.to_thread(_build_form, paths)
    for group in groups:
        if slot := SECRET_SLOTS.get(group.get("section", "")):
            group["has_secret"] = bool(await secrets.find_secret(store, slot, settings))
        if group.get("section") == "cloud":
            group["presets"] = [preset.model_dump() for preset in PRESETS]
    return {"groups": groups, "refused": await asyncio.to_thread(rollback.read_rollback_cause, paths)}


def _parse_draft(paths: DataPaths, text: str) -> Settings:
    """Goes through a file, so that the draft is read exactly as it will be at start-up."""
    with tempfile.NamedTemporaryFile(dir=paths.root, prefix=".draft-") as draft:
        draft.write(text.encode())
        draft.flush()
        try:
            return load_settings(Path(draft.name))
        except AdminError as error:
            message = str(error).replace(f"{draft.name}: ", "").replace(draft.name, "hearth.toml")
            raise AdminError(message) from None


def _build_variable_edits(
    before: Settings, after: Settings, new_secrets: Mapping[str, str]
) -> dict[str, Json]:
    """Edits that detach a section from its old secret when its secret or its address changes."""
    edits: dict[str, Json] = {}
    for slot in SECRET_SLOTS.values():
        address, variable = (f"{slot.section}.{key}" for key in (slot.address_key, slot.variable_key))
        # A secret in the environment belongs to the previous address, or else to the default one.
        previous_host = slot.get_host(before) or secrets.normalize_host(_get_value(Settings(), address))
        has_moved = slot.get_variable_name(after) and slot.get_host(after) != previous_host
        if slot.get_host(after) and (has_moved or slot.section in new_secrets):
            # Without a secret the key is removed, unless that would select a default variable.
            needs_variable = new_secrets.get(slot.section) or _get_value(Settings(), variable)
            edits[variable] = slot.variable if needs_variable else None
    return edits


def _build_draft(
    paths: DataPaths, devices: DeviceRegistry, changes: Changes, new_secrets: Mapping[str, str]
) -> tuple[str, Settings]:
    """Returns the edited file and its parsed settings. Blocks."""
    before, edits = load_settings(paths.settings_file), dict[str, Json]()
    switches = {group["section"] for group in _load_groups() if "section" in group}
    fields = {field["key"] for group in _load_groups() for field in group["fields"]}
    if unknown := (changes.keys() - switches - fields) | (new_secrets.keys() - SECRET_SLOTS.keys()):
        raise AdminError(f"{min(unknown)[:80]} can be changed only in hearth.toml.")
    for key, value in changes.items():
        if key in fields:
            edits[key] = value
        elif value and _get_value(before, key) and not _is_enabled(before, key):
            edits[f"{key}.enabled"] = True
        else:
            edits[key] = {} if value else None
    text = edit_toml(rollback.read_settings_text(paths), edits)
    text = edit_toml(text, _build_variable_edits(before, _parse_draft(paths, text), new_secrets))
    after = _parse_draft(paths, text)
    provision.list_required_models(paths, after, {after.language, *devices.languages})
    for directory in set(after.memory.folders) - set(before.memory.folders):
        if not paths.resolve_path(directory).is_dir():
            raise AdminError(
                f"memory.folders: the directory {directory} does not exist or is not accessible."
            )
    return text, after


@declare_operation(console=True, requires_daemon=True)
async def save_settings(
    paths: DataPaths,
    store: Store,
    devices: DeviceRegistry,
    restart: RestartSignal,
    /,
    changes: Changes,
    keys: dict[str, str] | None = None,
) -> Json:
    """Saves and restarts. `keys` maps a section to its new secret; an empty one deletes the secret."""
    new_secrets = {section: secrets.validate_secret(text) for section, text in (keys or {}).items()}
    async with restart.lock:
        if restart.requested.is_set():
            raise AdminError("The hub is restarting. Save again when it is back.")
        text, draft = await asyncio.to_thread(_build_draft, paths, devices, changes, new_secrets)
        for section, slot in SECRET_SLOTS.items():
            if slot.get_host(draft) and any(key.startswith(section) for key in (*changes, *new_secrets)):
                await secrets.check_login(store, slot, draft, new_secrets.get(section))
        for section, secret in new_secrets.items():
            if SECRET_SLOTS[section].get_host(draft):
                await secrets.save_secret(store, SECRET_SLOTS[section], draft, secret)
        try:
            await asyncio.to_thread(rollback.stage_settings, paths, text)
        except OSError as error:
            rollback.commit_settings(paths)
            raise AdminError(f"{paths.settings_file} cannot be written: {error.strerror}.") from None
        restart.requested.set()
    return {"restarting": True}


@declare_operation(console=True, requires_daemon=True)
async def check_cloud_connection(
    paths: DataPaths,
    store: Store,
    devices: DeviceRegistry,
    egress: EgressGateway,
    /,
    changes: Changes,
    key: str | None = None,
) -> Json:
    """Sends one fixed request to the provider that `changes` would configure. Saves nothing."""
    new_secrets = {} if key is None else {"cloud": secrets.validate_secret(key)}
    _, draft = await asyncio.to_thread(_build_draft, paths, devices, changes, new_secrets)
    if not draft.cloud:
        raise AdminError("The cloud is switched off.")
    key = new_secrets.get("cloud", await secrets.find_secret(store, SECRET_SLOTS["cloud"], draft))
    started_at = time.monotonic()
    await check_provider(egress, draft.cloud, "console", key)
    return {"ms": round((time.monotonic() - started_at) * 1000)}
