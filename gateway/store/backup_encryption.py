"""Backup encryption. A key pair is derived from the passphrase, and the hub stores only the public key.

File layout: MAGIC, one byte for the secret kind, the salt, a random file key wrapped with HPKE (RFC 9180),
and the content encrypted with Cobblestone-256 (C2SP), which detects modification and truncation.
"""

import hashlib
import io
import secrets
import unicodedata
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO, Literal, Self, get_args

from cryptography.cobblestone import Cobblestone256Decryptor, Cobblestone256Encryptor
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives import hpke
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey

from gateway.core.errors import AdminError

SecretKind = Literal["passphrase", "store key"]

MAGIC = b"Hearth backup 1\n"
SALT_BYTES, PUBLIC_KEY_BYTES, WRAPPED_KEY_BYTES = 16, 32, 80
CHUNK_BYTES = 256 << 10
# 64 MiB, which the running daemon can spare; p=4 raises the cost of a brute-force attack.
SCRYPT_PARAMETERS = {"n": 1 << 16, "r": 8, "p": 4, "maxmem": 80 << 20, "dklen": 32}

_SECRET_KINDS: tuple[SecretKind, ...] = get_args(SecretKind)
_SUITE = hpke.Suite(hpke.KEM.X25519, hpke.KDF.HKDF_SHA256, hpke.AEAD.AES_256_GCM)


class BackupUnreadableError(AdminError):
    """The file is corrupt, or the secret is wrong."""


@dataclass(frozen=True, slots=True)
class BackupPublicKey:
    """Sufficient to encrypt a backup, but not to decrypt one."""

    kind: SecretKind
    salt: bytes
    key_bytes: bytes

    @classmethod
    def from_secret(cls, kind: SecretKind, secret: str) -> Self:
        salt = secrets.token_bytes(SALT_BYTES)
        return cls(kind, salt, _derive_private_key(kind, secret, salt).public_key().public_bytes_raw())


@contextmanager
def open_encrypting_writer(
    public_key: BackupPublicKey, write: Callable[[bytes], object]
) -> Iterator[BinaryIO]:
    """Yield a stream that encrypts its input and passes the ciphertext to `write`."""
    header = MAGIC + bytes([_SECRET_KINDS.index(public_key.kind)]) + public_key.salt
    key = Cobblestone256Encryptor.generate_key()
    write(header + _SUITE.encrypt(key, X25519PublicKey.from_public_bytes(public_key.key_bytes), header))
    encryptor = Cobblestone256Encryptor(key, header)

    class Writer(io.BytesIO):
        def write(self, data: Any) -> int:
            write(encryptor.update(data))
            return len(data)

    yield Writer()
    write(encryptor.finalize())


def open_decrypting_reader(file: BinaryIO, get_secret: Callable[[SecretKind], str]) -> BinaryIO:
    """Return the plaintext stream. Truncation is detected only by reading it to the end."""
    header, wrapped_key = file.read(len(MAGIC) + 1 + SALT_BYTES), file.read(WRAPPED_KEY_BYTES)
    if not header.startswith(MAGIC[:-2]) or len(wrapped_key) < WRAPPED_KEY_BYTES:
        raise BackupUnreadableError("That file is not a Hearth backup, or its header is corrupt.")
    if not header.startswith(MAGIC) or header[len(MAGIC)] >= len(_SECRET_KINDS):
        raise BackupUnreadableError("That backup was made by a newer Hearth, or is corrupt. Upgrade Hearth.")
    kind = _SECRET_KINDS[header[len(MAGIC)]]
    secret = get_secret(kind)
    for candidate in secret.split() if kind == "store key" else [secret]:  # several during a key rotation
        with suppress(InvalidTag, ValueError):
            private_key = _derive_private_key(kind, candidate, header[-SALT_BYTES:])
            decryptor = Cobblestone256Decryptor(_SUITE.decrypt(wrapped_key, private_key, header), header)
            return io.BufferedReader(_DecryptingReader(file, decryptor), CHUNK_BYTES)
    raise BackupUnreadableError(f"That is not the {kind} of the backup, or the file is corrupt.")


def read_secret_kind(path: Path) -> SecretKind | None:
    with path.open("rb") as file:
        header = file.read(len(MAGIC) + 1)
    return next((kind for index, kind in enumerate(_SECRET_KINDS) if header == MAGIC + bytes([index])), None)


class _DecryptingReader(io.RawIOBase):
    def __init__(self, file: BinaryIO, decryptor: Cobblestone256Decryptor) -> None:
        self._file, self._decryptor = file, decryptor
        self._plaintext, self._at_eof = memoryview(b""), False

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while not self._plaintext and not self._at_eof:
            chunk = self._file.read(CHUNK_BYTES)
            try:
                plaintext = self._decryptor.update(chunk) if chunk else self._decryptor.finalize()
            except InvalidTag:
                raise BackupUnreadableError("The backup is corrupt or truncated. Try an older one.") from None
            self._plaintext, self._at_eof = memoryview(plaintext), not chunk
        count = min(len(buffer), len(self._plaintext))
        buffer[:count], self._plaintext = self._plaintext[:count], self._plaintext[count:]
        return count


def _derive_private_key(kind: SecretKind, secret: str, salt: bytes) -> X25519PrivateKey:
    # Keyboards differ in Unicode composition, and a phone keyboard may append a space.
    normalized = unicodedata.normalize("NFKC", secret).strip().encode(errors="replace")
    if kind == "store key":  # already random, so it needs no key stretching
        return X25519PrivateKey.from_private_bytes(hashlib.sha256(salt + normalized).digest())
    return X25519PrivateKey.from_private_bytes(hashlib.scrypt(normalized, salt=salt, **SCRYPT_PARAMETERS))
