"""Errors that are reported to a user or a device."""

from enum import StrEnum


class ErrorCode(StrEnum):
    """Stable error codes. Devices match on these, so never rename one."""

    NO_TOKEN = "no_token"
    BAD_TOKEN = "bad_token"
    REVOKED = "revoked"
    ROTATED = "rotated"
    PAIRING_CLOSED = "pairing_closed"
    BAD_CODE = "bad_code"
    TOO_MANY_ATTEMPTS = "too_many_attempts"
    TLS_REQUIRED = "tls_required"
    NOT_ON_LAN = "not_on_lan"
    NOT_FOUND = "not_found"
    REPLACED = "replaced"
    BAD_JSON = "bad_json"
    BAD_REQUEST = "bad_request"
    TOO_LARGE = "too_large"
    RATE_LIMITED = "rate_limited"
    BAD_AUDIO = "bad_audio"
    AUDIO_TOO_LONG = "audio_too_long"
    AUDIO_STALLED = "audio_stalled"
    NO_SPEECH = "no_speech"
    SPEECH_MODEL_MISSING = "speech_model_missing"
    MODEL_UNAVAILABLE = "model_unavailable"
    EMPTY_REPLY = "empty_reply"
    CLOUD_UNAVAILABLE = "cloud_unavailable"
    CANNOT_DO = "cannot_do"
    KEPT_PRIVATE = "kept_private"
    NOT_ALLOWED = "not_allowed"
    TOOL_FAILED = "tool_failed"
    TOO_MANY_STEPS = "too_many_steps"
    STORE_FAILED = "store_failed"
    INTERNAL = "internal"


class HearthError(Exception):
    """A request or turn failed. The message names the cause, and never contains user text."""

    def __init__(self, code: ErrorCode, message: str, spoken_text: str = "") -> None:
        super().__init__(message)
        self.code = code
        self.message = message
        self.spoken_text = spoken_text  # replaces the code's default spoken sentence


class AdminError(Exception):
    """An error that only the administrator can fix. The message includes the remediation."""
