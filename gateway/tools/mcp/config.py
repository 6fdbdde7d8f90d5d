"""Parses `mcp.json`, in the format that other MCP clients use."""

import json
import re
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import AliasChoices, ConfigDict, Field, model_validator

from gateway.core.errors import AdminError
from gateway.core.paths import DataPaths
from gateway.core.settings.tools import Risk
from gateway.core.settings_fields import Name, Section
from gateway.tools import extension_config
from gateway.tools.extension_config import MAX_TIMEOUT_SECONDS, TimeoutSeconds, ToolOptions, expand_variables

MAX_SERVERS = 32  # each may be a process
# Keys of other clients, which are ignored. Risk levels replace their auto-approval.
FOREIGN_KEYS = ("autoApprove", "alwaysAllow", "description", "transportType", "transport", "trust")
SERVER_LIST_KEYS = ("mcpServers", "servers")
FOREIGN_ROOT_KEYS = ("$schema", "inputs", "globalShortcut", "preferences")


class McpToolOptions(ToolOptions):
    disabled: bool = False


class McpServerConfig(Section):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    type: Literal["stdio", "http", "streamable-http", "streamableHttp", "streamable_http"] | None = None
    command: Name | None = None
    args: Annotated[tuple[str, ...], Field(max_length=200)] = ()
    env: dict[str, str] = Field(default_factory=dict)
    cwd: Name | None = None
    url: str | None = Field(None, validation_alias=AliasChoices("url", "serverUrl", "httpUrl"))
    headers: dict[str, str] = Field(default_factory=dict)
    disabled: bool = False
    local: bool = False
    risk: Risk = "medium"
    timeout: TimeoutSeconds = 30
    tools: dict[str, McpToolOptions] = Field(default_factory=dict)

    @model_validator(mode="before")
    @classmethod
    def _convert_foreign_keys(cls, raw: Any) -> Any:
        if not isinstance(raw, dict):
            return raw
        if "sse" in (raw.get("type"), raw.get("transport"), raw.get("transportType")):
            raise ValueError("SSE is not supported. Use the streamable HTTP URL, often /mcp")
        values = {key: value for key, value in raw.items() if key not in FOREIGN_KEYS}
        # Some clients use milliseconds. No valid timeout in seconds is this large.
        if isinstance(timeout := values.get("timeout"), int) and timeout > MAX_TIMEOUT_SECONDS:
            values["timeout"] = min(timeout, MAX_TIMEOUT_SECONDS * 1000) / 1000
        return values

    @model_validator(mode="after")
    def _validate_transport(self) -> Self:
        if bool(self.command) == bool(self.url):
            raise ValueError('exactly one of "command" and "url" is required')
        return self

    def expand_config(self) -> Self:
        """Return a copy with variables expanded and the complete environment. Raises ValueError."""
        url = self.url and expand_variables(self.url).strip()
        parts = urlsplit(url or "")
        if url and not (parts.scheme in ("http", "https") and parts.hostname and parts.port != 0):
            raise ValueError('"url" must be an absolute URL, such as "http://192.168.1.20:8000/mcp"')
        headers = {name: expand_variables(value).strip() for name, value in self.headers.items()}
        for name, value in headers.items():
            if not re.fullmatch(r"[ -~]*", name + value):
                raise ValueError(f"the header {name!r} must be printable ASCII")
        expanded_fields = {
            "url": url,
            "command": self.command and expand_variables(self.command),
            "cwd": self.cwd and expand_variables(self.cwd),
            "args": tuple(map(expand_variables, self.args)),
            "headers": headers,
            "env": extension_config.build_environment(self.env),
        }
        return self.model_copy(update=expanded_fields)


def load_server_configs(paths: DataPaths) -> tuple[dict[str, McpServerConfig], list[str]]:
    """Return the valid configs by name, and an error message for each invalid one. Blocking."""
    path = paths.root / "mcp.json"
    if not path.exists():
        return {}, []
    try:
        with extension_config.translate_file_errors(path):
            raw_configs = _parse_config_file(extension_config.read_text(path))
    except AdminError as error:
        return {}, [f"No MCP server is started. {error}"]
    configs, errors, keys = {}, [], [*McpServerConfig.model_fields, *McpToolOptions.model_fields]
    for name, raw in raw_configs.items():
        try:
            with extension_config.translate_file_errors(path, keys):
                if not (re.search(r"[A-Za-z0-9]", name) and name.isprintable() and len(name) <= 64):
                    raise ValueError("its name is a tool prefix: use up to 64 letters and digits")
                config = McpServerConfig.model_validate(raw)
                configs[name] = config if config.disabled else config.expand_config()
        except AdminError as error:
            errors.append(f"The MCP server {repr(name[:64])[1:-1]} is skipped. {error}")
    return configs, errors


def _parse_config_file(text: str) -> dict[str, Any]:
    try:
        document = json.loads(text, object_pairs_hook=_reject_duplicate_keys)
    except json.JSONDecodeError as error:
        message = f"it is not valid JSON, which allows no comments or trailing commas: {error}"
        raise ValueError(message) from None
    tables = [document[key] for key in SERVER_LIST_KEYS if isinstance(document, dict) and key in document]
    if not tables or not all(isinstance(table, dict) for table in tables):
        raise ValueError('it must have the form {"mcpServers": {"NAME": {"command": ...}}}')
    for key in document:  # silently ignoring "risk" or "disabled" would weaken protection
        if key not in (*SERVER_LIST_KEYS, *FOREIGN_ROOT_KEYS):
            raise ValueError(f"unknown top-level key {key[:64]!r}. Remove it, or move it into a server")
    raw_configs = _reject_duplicate_keys([pair for table in tables for pair in table.items()])
    if len(raw_configs) > MAX_SERVERS:
        raise ValueError(f"it lists more than {MAX_SERVERS} servers")
    return raw_configs


def _reject_duplicate_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    mapping = {}
    for key, value in pairs:
        if key in mapping:
            raise ValueError(f"duplicate key {key[:64]!r}")
        mapping[key] = value
    return mapping
