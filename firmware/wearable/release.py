"""Verifies and unpacks a release. The hub is not trusted: only the flashed public key is."""

# MicroPython has neither pathlib nor async file I/O.
# ruff: noqa: ASYNC230, PTH123
import asyncio
import hashlib
import json

from wearable import filesystem

RSA_EXPONENT = 65537
SHA256_DIGEST_INFO = bytes.fromhex("3031300d060960864801650304020105000420")  # RFC 8017, section 9.2
CHUNK_BYTES = 4096  # one flash block
TAR_BLOCK_BYTES = 512


class BadReleaseError(Exception):
    """A release failed verification. `args[0]` is the reason that is reported to the hub."""


def verify_signature(message: bytes, signature: bytes, modulus: bytes) -> bool:
    """Verify RSASSA-PKCS1-v1_5 by comparing the whole encoded block, which avoids parsing the padding."""
    tail = b"\x00" + SHA256_DIGEST_INFO + hashlib.sha256(message).digest()
    block = b"\x00\x01" + b"\xff" * (len(modulus) - 2 - len(tail)) + tail
    s, n, expected = (int.from_bytes(value, "big") for value in (signature, modulus, block))
    return len(signature) == len(modulus) and s < n and pow(s, RSA_EXPONENT, n) == expected


def verify_manifest(offer: dict, settings: dict, running_sequence: int, min_sequence: int) -> dict:
    signature, modulus = bytes.fromhex(offer["signature"]), bytes.fromhex(settings["key"])
    if not verify_signature(offer["manifest"].encode(), signature, modulus):
        raise BadReleaseError("the signature does not match the flashed public key")
    manifest = json.loads(offer["manifest"])
    if (manifest["format"], manifest["kind"], manifest["hardware"]) != (1, "files", settings["hardware"]):
        raise BadReleaseError("the release is for other hardware")
    # `min_sequence` exceeds `running_sequence` only after a rollback from a confirmed version.
    if manifest["sequence"] <= running_sequence or manifest["sequence"] < min_sequence:
        highest = max(running_sequence, min_sequence)
        raise BadReleaseError(f"the sequence number is too low: the highest installed is {highest}")
    return manifest


async def verify_image(path: str, manifest: dict) -> None:
    digest = hashlib.sha256()
    with open(path, "rb") as file:
        while chunk := file.read(CHUNK_BYTES):
            digest.update(chunk)
            await asyncio.sleep_ms(0)
    if digest.digest().hex() != manifest["sha256"]:
        raise BadReleaseError("the image does not match its manifest")


async def unpack_image(path: str, directory: str) -> None:
    with open(path, "rb") as image:
        while (header := image.read(TAR_BLOCK_BYTES)).strip(b"\x00"):
            name, size = _parse_tar_header(header)
            next_offset = image.tell() + size + -size % TAR_BLOCK_BYTES
            with filesystem.create_file(f"{directory}/{name}", "wb") as file:
                while size and (chunk := image.read(min(size, CHUNK_BYTES))):
                    size -= file.write(chunk)
                    await asyncio.sleep_ms(0)
            image.seek(next_offset)


def _parse_tar_header(header: bytes) -> tuple[str, int]:
    try:
        name, size = header[:100].rstrip(b"\x00").decode(), int(header[124:135].decode(), 8)
        if header[156:157] == b"0" and not any(part in ("", ".", "..") for part in name.split("/")):
            return name, size
    except ValueError:
        pass
    raise BadReleaseError("the image is not a tar file of regular files")
