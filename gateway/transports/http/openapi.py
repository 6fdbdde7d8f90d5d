"""Builds the OpenAPI document. Request schemas are generated from the models that validate them."""

import asyncio
from collections.abc import Collection
from functools import cache
from importlib.metadata import version
from pathlib import Path

import yaml
from aiohttp import web
from pydantic import TypeAdapter
from pydantic.json_schema import GenerateJsonSchema

from gateway.core.declarations import Json
from gateway.core.errors import ErrorCode
from gateway.fleet.updates import release, rollout_policy
from gateway.tools.device_tools import DeviceToolSpec
from gateway.transports.http import audio, chat, pairing
from gateway.transports.http.request_context import DeviceRequest
from gateway.transports.json_protocol import CLIENT_MESSAGES, SERVER_MESSAGES

SCHEMA_PREFIX = "#/components/schemas/"
# Schema names are public, so they are independent of the class names.
MODELS: dict[str, type] = {
    "Code": ErrorCode, "Declared": DeviceToolSpec,
    "Chat": chat.ChatRequest, "Part": chat.ContentPart,
    "Speech": audio.SpeechRequest, "Transcription": audio.TranscriptionRequest,
    "TurnOptions": audio.TurnOptions,
    "Report": rollout_policy.Report, "Failure": rollout_policy.Failure, "Manifest": release.Manifest,
    "Commit": pairing.CommitRequest, "Reveal": pairing.RevealRequest, "Ticket": pairing.PollRequest,
    "Redeem": pairing.RedeemRequest, "Key": pairing.TokenRequest,
}  # fmt: skip


class _SchemaGenerator(GenerateJsonSchema):
    def normalize_name(self, name: str) -> str:
        public_names = {model.__name__: public_name for public_name, model in MODELS.items()}
        return public_names.get(name) or super().normalize_name(name)


async def serve_document(request: DeviceRequest) -> web.Response:
    return web.json_response(await asyncio.to_thread(build_document))


@cache
def build_document() -> Json:
    document = _expand_shorthand(yaml.safe_load(Path(__file__).with_suffix(".yaml").read_text("utf-8")))
    document["info"]["version"] = version("hearth-gateway")
    for path in document["paths"].values():
        for operation in path.values():
            operation["responses"]["default"] = {"$ref": "#/components/responses/Refused"}
    schemas = document["components"]["schemas"]
    for name, model in MODELS.items():
        _add_schema(schemas, name, model)
    for type_name, client_class in CLIENT_MESSAGES.items():
        _add_message(schemas, "Up", type_name, client_class, client_class.model_fields)
    for server_class, (type_name, fields) in SERVER_MESSAGES.items():
        _add_message(schemas, "Down", type_name, server_class, fields)
    for name in ("DownDone", "DownError"):
        schemas[name]["properties"]["frames"] = {"type": "integer", "description": "MQTT audio frames sent."}
    return document


def _add_schema(schemas: Json, name: str, model: type) -> Json:
    adapter: TypeAdapter[object] = TypeAdapter(model)
    schema = adapter.json_schema(ref_template=SCHEMA_PREFIX + "{model}", schema_generator=_SchemaGenerator)
    for title, definition in (schema.pop("$defs", {}) | {name: schema}).items():
        schemas[title] = definition | {"title": title}
    return schemas[name]


def _add_message(schemas: Json, direction: str, type_name: str, model: type, fields: Collection[str]) -> None:
    schema = _add_schema(schemas, name := direction + type_name.title(), model)
    envelope = {"type": {"const": type_name}, "turn": {"$ref": f"{SCHEMA_PREFIX}UpCancel/properties/turn"}}
    schema["properties"] = envelope | {field: schema["properties"][field] for field in fields}
    schema["required"] = ["type", *(field for field in schema.get("required", ()) if field in fields)]
    schemas.setdefault(f"Voice{direction}", {"oneOf": []})["oneOf"].append({"$ref": SCHEMA_PREFIX + name})


def _expand_shorthand(node: Json) -> Json:
    """Expand the YAML file's shorthand: an unprefixed `$ref`, and objects given as `fields`."""
    if isinstance(node, list):
        return [_expand_shorthand(item) for item in node]
    if not isinstance(node, dict):
        return node
    node = {key: _expand_shorthand(value) for key, value in node.items()}
    if "$ref" in node:
        node["$ref"] = SCHEMA_PREFIX + node["$ref"]
    if node.keys() & {"fields", "optional"}:
        fields = node.get("fields", {})
        return {"type": "object", "properties": fields | node.get("optional", {}), "required": list(fields)}
    return node
