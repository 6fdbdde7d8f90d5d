"""Resumable downloads with checksum verification. Requests contain no user data."""

import hashlib
import time
from pathlib import Path

import httpx
from tqdm import tqdm

from gateway.core.errors import AdminError

MAX_ATTEMPTS = 4  # consecutive attempts without progress
TIMEOUT = httpx.Timeout(120, connect=10)


def download_file(url: str, target: Path, size: int, checksum: str) -> None:
    """Download to `target`, which is created only after verification. `checksum` is "algorithm:hex"."""
    if target.exists():
        return
    target.parent.mkdir(parents=True, exist_ok=True)
    partial_file = target.with_name(target.name + ".part")
    partial_file.touch()
    resumed = partial_file.stat().st_size > 0
    failure_count = 0
    while (previous_size := partial_file.stat().st_size) < size:
        try:
            _fetch_remainder(url, partial_file, size)
            cause = "the response was truncated"
        except httpx.HTTPStatusError as error:
            cause = f"HTTP status {error.response.status_code}"
            if error.response.is_client_error and error.response.status_code != 429:
                failure_count = MAX_ATTEMPTS
        except httpx.ConnectError as error:
            cause, failure_count = f"cannot connect ({error})", failure_count + 1
        except httpx.HTTPError as error:
            cause = str(error) or type(error).__name__
        failure_count = 0 if partial_file.stat().st_size > previous_size else failure_count + 1
        if failure_count >= MAX_ATTEMPTS:
            raise AdminError(f"Cannot download {url}: {cause}. Retry to resume.")
        time.sleep(failure_count / 2)
    algorithm, _, expected = checksum.partition(":")
    with partial_file.open("rb") as file:
        actual = hashlib.file_digest(file, algorithm).hexdigest()
    if actual == expected:
        partial_file.replace(target)
        return
    partial_file.unlink()
    if not resumed:
        raise AdminError(f"{url} does not match its {algorithm} checksum, and was deleted. Retry.")
    download_file(url, target, size, checksum)  # a power loss can corrupt the partial file


def _fetch_remainder(url: str, partial_file: Path, size: int) -> None:
    headers = {"Range": f"bytes={partial_file.stat().st_size}-", "Accept-Encoding": "identity"}
    with httpx.stream("GET", url, headers=headers, follow_redirects=True, timeout=TIMEOUT) as response:
        response.raise_for_status()
        with (
            partial_file.open("ab" if response.status_code == 206 else "wb") as file,
            tqdm(desc=partial_file.stem, total=size, initial=file.tell(), unit="B", unit_scale=True) as bar,
        ):
            for chunk in response.iter_raw():
                bar.update(file.write(chunk))
                if file.tell() > size:
                    return
