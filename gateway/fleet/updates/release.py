"""The release file format (a manifest line, a signature line, the image) and its RSA signatures."""

import hashlib
from dataclasses import dataclass, replace
from typing import Annotated, Literal, Self

from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import padding, rsa
from cryptography.hazmat.primitives.serialization import BestAvailableEncryption, NoEncryption
from pydantic import BaseModel, Field, ValidationError

from gateway.core.declarations import Json
from gateway.core.errors import AdminError

# RSA, because MicroPython has SHA-256 and modular exponentiation but no elliptic curves.
KEY_BITS, KEY_EXPONENT = 3072, 65537
MAX_IMAGE_BYTES = 16 << 20  # the flash size of a large ESP32
MAX_LINE_BYTES = 1024

ReleaseKind = Literal["files", "image"]  # a tar file of Hearth's firmware, or a third-party image
Label = Annotated[str, Field(pattern=r"^[0-9A-Za-z][0-9A-Za-z._+/-]*$", max_length=64)]
SequenceNumber = Annotated[int, Field(ge=1, lt=1 << 53)]  # exactly representable as a JSON double


class Manifest(BaseModel, frozen=True, strict=True):
    format: Literal[1]
    kind: ReleaseKind
    hardware: Label
    sequence: SequenceNumber
    version: Label
    size: Annotated[int, Field(ge=1, le=MAX_IMAGE_BYTES)]
    sha256: Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]

    def to_json(self) -> Json:
        return self.model_dump(exclude={"format"})


@dataclass(frozen=True)
class Release:
    manifest_bytes: bytes  # the exact bytes that are signed
    signature: bytes  # empty if unsigned
    image: bytes

    @classmethod
    def from_image(cls, kind: ReleaseKind, hardware: str, sequence: int, version: str, image: bytes) -> Self:
        try:
            manifest = Manifest(
                format=1, kind=kind, hardware=hardware, sequence=sequence, version=version,
                size=len(image), sha256=hashlib.sha256(image).hexdigest(),
            )  # fmt: skip
        except ValidationError as error:
            detail = error.errors()[0]
            is_pattern_error = detail["type"] == "string_pattern_mismatch"
            cause = "Use only letters, digits and . _ + / -" if is_pattern_error else detail["msg"]
            raise AdminError(f"{detail['loc'][0]}: {cause}.") from None
        return cls(manifest.model_dump_json().encode(), b"", image)

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        try:
            manifest_bytes, signature, image = data.split(b"\n", 2)
            if max(len(manifest_bytes), len(signature)) > MAX_LINE_BYTES:
                raise ValueError
            release = cls(manifest_bytes, bytes.fromhex(signature.decode()), image)
            manifest = release.manifest
        except ValueError:
            raise AdminError("The file is not a release. Create one with `hearth firmware build`.") from None
        if (len(image), hashlib.sha256(image).hexdigest()) != (manifest.size, manifest.sha256):
            raise AdminError("The release is damaged: its image does not match its manifest.")
        return release

    def __bytes__(self) -> bytes:
        return b"\n".join((self.manifest_bytes, self.signature.hex().encode(), self.image))

    @property
    def manifest(self) -> Manifest:
        return Manifest.model_validate_json(self.manifest_bytes)

    def with_signature(self, key: rsa.RSAPrivateKey) -> Self:
        return replace(self, signature=key.sign(self.manifest_bytes, padding.PKCS1v15(), hashes.SHA256()))

    def is_signed_by(self, key: rsa.RSAPublicKey) -> bool:
        try:
            key.verify(self.signature, self.manifest_bytes, padding.PKCS1v15(), hashes.SHA256())
        except InvalidSignature:
            return False
        return True


def generate_key() -> rsa.RSAPrivateKey:
    return rsa.generate_private_key(KEY_EXPONENT, KEY_BITS)


def parse_private_key(pem: bytes, passphrase: bytes | None) -> rsa.RSAPrivateKey:
    try:
        key = serialization.load_pem_private_key(pem, passphrase)
    except ValueError, TypeError, UnsupportedAlgorithm:
        cause = "The passphrase is wrong" if passphrase else "The file is not a private key"
        raise AdminError(f"{cause}. Use the .key file from `hearth firmware keygen`.") from None
    _validate_key(key.public_key())
    assert isinstance(key, rsa.RSAPrivateKey)
    return key


def parse_public_key(pem: bytes) -> rsa.RSAPublicKey:
    try:
        return _validate_key(serialization.load_pem_public_key(pem))
    except ValueError, UnsupportedAlgorithm:
        raise AdminError("The file is not a public key (.pub) from `hearth firmware keygen`.") from None


def serialize_private_key(key: rsa.RSAPrivateKey, passphrase: bytes | None) -> bytes:
    encryption = BestAvailableEncryption(passphrase) if passphrase else NoEncryption()
    return key.private_bytes(serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, encryption)


def serialize_public_key(key: rsa.RSAPublicKey) -> bytes:
    return key.public_bytes(serialization.Encoding.PEM, serialization.PublicFormat.SubjectPublicKeyInfo)


def compute_key_fingerprint(key: rsa.RSAPublicKey) -> str:
    return hashlib.sha256(serialize_public_key(key)).hexdigest()[:16]


def _validate_key(key: object) -> rsa.RSAPublicKey:
    expected = KEY_BITS, KEY_EXPONENT
    if not isinstance(key, rsa.RSAPublicKey) or (key.key_size, key.public_numbers().e) != expected:
        raise AdminError(f"Devices verify only RSA-{KEY_BITS} keys. Use `hearth firmware keygen`.")
    return key
