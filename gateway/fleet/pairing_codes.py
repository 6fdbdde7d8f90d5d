"""Derivation of pairing codes, as specified in docs/pairing.md."""

import hashlib
import secrets
import unicodedata

DEFAULT_WINDOW_SECONDS, MAX_WINDOW_SECONDS = 300, 1800
CODE_DIGITS = 6
NONCE_BYTES = 32
HUB_ID_BYTES = 12  # prefix of the CA's fingerprint; forging it takes 2**96 hashes
SECRET_BYTES = 6  # of an invitation; it can only be guessed online


def compute_commitment(fingerprint: bytes, device_nonce: bytes) -> bytes:
    return hashlib.sha256(b"hearth-pair-1 commit" + fingerprint + device_nonce).digest()


def compute_short_code(fingerprint: bytes, device_nonce: bytes, hub_nonce: bytes) -> str:
    """Neither side can choose the result, since each fixes its nonce before it sees the other's."""
    digest = hashlib.sha256(b"hearth-pair-1 code" + fingerprint + device_nonce + hub_nonce).digest()
    return f"{int.from_bytes(digest[:8], 'big') % 10**CODE_DIGITS:0{CODE_DIGITS}}"


def generate_short_code() -> str:
    return f"{secrets.randbelow(10**CODE_DIGITS):0{CODE_DIGITS}}"


def get_hub_id(fingerprint: bytes) -> str:
    return fingerprint[:HUB_ID_BYTES].hex()


def format_invitation_code(fingerprint: bytes, secret: bytes) -> str:
    return bytes.fromhex(get_hub_id(fingerprint) + secret.hex()).hex("-", 2)


def normalize_code(text: str) -> str:
    """Remove separators, and convert the full-width digits of Chinese keyboards to ASCII."""
    return "".join(char for char in unicodedata.normalize("NFKC", text) if char.isalnum())
