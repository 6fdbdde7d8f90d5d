"""`hearth firmware`. `keygen`, `build` and `sign` run offline, so the private key need not be on the hub."""

import getpass
import os
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Annotated

from cryptography.hazmat.primitives.asymmetric.rsa import RSAPrivateKey

from gateway.core.declarations import AdminClient, Argument, declare_command, read_file_argument
from gateway.core.errors import AdminError
from gateway.core.paths import write_private_file
from gateway.core.terminal import print_result
from gateway.fleet.updates import release, wearable_image
from gateway.fleet.updates.release import Release

MAX_FILE_BYTES = release.MAX_IMAGE_BYTES + 2 * release.MAX_LINE_BYTES + 2


def parse_file[T](path: str | Path, parse: Callable[[bytes], T]) -> T:
    with Path(path).open("rb") as file:
        data = file.read(MAX_FILE_BYTES + 1)
    try:
        if len(data) > MAX_FILE_BYTES:
            raise AdminError(f"The file is larger than the limit of {release.MAX_IMAGE_BYTES >> 20} MiB.")
        return parse(data)
    except AdminError as error:
        raise AdminError(f"{path}: {error}") from None


@declare_command("firmware keygen", "make a signing key: NAME.key and NAME.pub", position=-1)
def generate_key(
    name: Annotated[str, Argument("a path without its ending (firmware)")] = "firmware",
    *,
    passphrase: Annotated[bool, Argument("ask for a passphrase to lock it with")] = False,
    as_json: bool = False,
) -> None:
    stem = name.removesuffix(".key").removesuffix(".pub")
    private_path, public_path = Path(f"{stem}.key"), Path(f"{stem}.pub")
    for path in (private_path, public_path):
        if os.path.lexists(path):
            raise AdminError(f"{path} exists already, and devices may trust it. Choose another name.")
    secret = _prompt_passphrase("Passphrase: ") if passphrase else None
    if passphrase and (not secret or secret != _prompt_passphrase("Again: ")):
        raise AdminError("The passphrases are empty or do not match. No key was created.")
    key = release.generate_key()
    write_private_file(private_path, release.serialize_private_key(key, secret))
    public_path.write_bytes(release.serialize_public_key(key.public_key()))
    fingerprint = release.compute_key_fingerprint(key.public_key())
    print_result({"key": fingerprint, "private": str(private_path), "public": str(public_path)}, as_json)
    print(f"Back up {private_path}. Without it, devices can be updated only over USB.", file=sys.stderr)


@declare_command("firmware build", "pack a release", position=-1)
def build_release(
    version: Annotated[str, Argument("such as 1.2; for a stock device, exactly as it will report it")],
    *,
    source: Annotated[str, Argument("a firmware folder, or a stock device's .bin", metavar="PATH")] = "",
    hardware: Annotated[
        str, Argument("which devices it is for (default: the wearable)", metavar="CLASS")
    ] = "",
    sequence: Annotated[int | None, Argument("above the last one's (default: the time)", metavar="N")] = None,
    output_file: Annotated[str, Argument("default: CLASS-VERSION.release", "--out", "FILE")] = "",
    as_json: bool = False,
) -> None:
    path = Path(source or wearable_image.FIRMWARE_DIRECTORY)
    sequence = int(time.time()) if sequence is None else sequence
    if path.is_dir():
        image = wearable_image.pack_image(wearable_image.read_firmware_files(path))
        hardware = hardware or wearable_image.DEFAULT_HARDWARE
    else:
        image = parse_file(path, bytes)
    if not hardware:
        raise AdminError("--hardware is required for a third-party image. See `hearth firmware status`.")
    unsigned = Release.from_image("files" if path.is_dir() else "image", hardware, sequence, version, image)
    output_path = Path(output_file or f"{hardware}-{version}.release".replace("/", "-"))
    if os.path.lexists(output_path):
        raise AdminError(f"{output_path} exists already. Remove it, or change the version or --out.")
    output_path.write_bytes(bytes(unsigned))
    print_result({"file": str(output_path)} | unsigned.manifest.to_json(), as_json)


@declare_command("firmware sign", "sign a release, in place", position=-1)
def sign_release(
    file: str,
    *,
    key_file: Annotated[str, Argument("the private key (firmware.key)", "--key", "FILE")] = "firmware.key",
    as_json: bool = False,
) -> None:
    def parse_key(pem: bytes) -> RSAPrivateKey:
        passphrase = _prompt_passphrase("Passphrase: ") if b"ENCRYPTED" in pem else None
        return release.parse_private_key(pem, passphrase)

    unsigned, key = parse_file(file, Release.from_bytes), parse_file(key_file, parse_key)
    path = Path(file).resolve()
    mode = path.stat().st_mode
    write_private_file(path, bytes(unsigned.with_signature(key)))
    path.chmod(mode)
    fingerprint = release.compute_key_fingerprint(key.public_key())
    print_result({"file": file, "key": fingerprint} | unsigned.manifest.to_json(), as_json)


@declare_command("firmware trust", "have the hub accept releases that a key signed", position=-1)
def trust_key(
    client: AdminClient, /, file: Annotated[str, Argument("the .pub file")], *, as_json: bool = False
) -> None:
    parse_file(file, release.parse_public_key)  # validate locally, so that a private key is never sent
    print_result(client.call_operation("trust_firmware_key", file=read_file_argument(file)), as_json)


def _prompt_passphrase(prompt: str) -> bytes:
    text = getpass.getpass(prompt) if sys.stdin.isatty() else sys.stdin.readline().rstrip("\r\n")
    return text.encode()
