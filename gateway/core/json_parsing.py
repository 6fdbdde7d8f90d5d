"""Parses and validates untrusted JSON."""

import pydantic_core
from pydantic import BaseModel, ValidationError

from gateway.core.declarations import Json
from gateway.core.errors import ErrorCode, HearthError

MAX_MESSAGE_BYTES = 64 << 10


def parse_object(data: bytes) -> dict[str, Json]:
    """Rejects nesting deeper than 200 levels, and unpaired surrogates."""
    try:
        value = pydantic_core.from_json(data.decode("utf-8-sig"), allow_inf_nan=False)
    except UnicodeDecodeError:
        raise HearthError(ErrorCode.BAD_JSON, "The JSON is not valid UTF-8.") from None
    except ValueError as error:
        raise HearthError(ErrorCode.BAD_JSON, f"Invalid JSON: {error}.") from None
    if not isinstance(value, dict):
        raise HearthError(ErrorCode.BAD_JSON, "The JSON must be an object.")
    return value


def validate_model[M: BaseModel](model: type[M], value: Json) -> M:
    try:
        return model.model_validate(value)
    except ValidationError as error:
        detail = error.errors()[0]
        field = ".".join(str(part) for part in detail["loc"] if isinstance(part, int) or "[" not in part)
        cause = "It must not be blank" if detail["type"] == "string_pattern_mismatch" else detail["msg"]
        code = ErrorCode.TOO_LARGE if detail["type"].endswith("too_long") else ErrorCode.BAD_REQUEST
        raise HearthError(code, f"{field}: {cause}.") from None


def parse_model[M: BaseModel](model: type[M], data: bytes) -> M:
    return validate_model(model, parse_object(data))


def check_size(subject: str, size: int, max_bytes: int) -> None:
    if size > max_bytes:
        limit = f"{max_bytes >> 20} MiB" if max_bytes >> 20 else f"{max_bytes >> 10} KiB"
        raise HearthError(ErrorCode.TOO_LARGE, f"The {subject} exceeds the limit of {limit}.")
