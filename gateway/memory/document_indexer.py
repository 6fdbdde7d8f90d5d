"""Indexes the files in `memory.folders` as passages owned by the household."""

import asyncio
import hashlib
import json
import os
import stat
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from gateway.core.clock import Clock
from gateway.core.data_labels import HOUSEHOLD, DataLabels
from gateway.core.paths import DataPaths
from gateway.core.settings.memory import MemorySettings
from gateway.memory.memory_store import MemoryStore
from gateway.memory.records import Memory
from gateway.memory.repository import MemoryRepository
from gateway.memory.text_analysis import split_passages

SUFFIXES = (".md", ".markdown", ".txt", ".html", ".htm", ".pdf", ".docx")
# Listed with an error, so that the administrator sees why they are not searched.
UNSUPPORTED_SUFFIXES = (".doc", ".odt", ".rtf", ".pages", ".wps", ".xls", ".xlsx", ".csv", ".ppt", ".pptx")
PARSER_VERSION = 2  # increment it to reindex unchanged files
MAX_FILES = 20_000
MAX_FILE_BYTES = 64 << 20
PARSE_TIMEOUT_SECONDS = 120
MAX_HEADING_BYTES = 60
PASSAGE_BATCH_SIZE = 16


@dataclass
class DocumentIndexer:
    repository: MemoryRepository
    memories: MemoryStore
    paths: DataPaths
    settings: MemorySettings
    clock: Clock

    def __post_init__(self) -> None:
        self._directories = [self.paths.resolve_path(directory) for directory in self.settings.folders]
        # Untrusted, because the author of a document is unknown.
        self._labels = DataLabels(HOUSEHOLD, local_only=self.settings.documents_stay_local, untrusted=True)
        self._sync_lock = asyncio.Lock()

    async def sync_index(self) -> dict[str, str | None]:
        """Return the error, or None, for each file, and the error for each unreadable directory."""
        async with self._sync_lock:
            signatures, errors = await asyncio.to_thread(self._scan_directories)
            indexed = {row["path"]: row["stamp"] for row in await self.repository.list_documents()}
            for path in indexed.keys() - signatures.keys():
                # Keep the files of an unreadable directory, whose drive may only be unmounted.
                if not any(Path(path).is_relative_to(directory) for directory in errors):
                    await self.repository.update_document(path, (), None)
            for path, (size, signature) in signatures.items():
                if indexed.get(path) != signature:
                    await self._index_file(path, size, signature)
            return errors | {row["path"]: row["problem"] for row in await self.repository.list_documents()}

    def _scan_directories(self) -> tuple[dict[str, tuple[int, str]], dict[str, str]]:
        signatures: dict[str, tuple[int, str]] = {}
        errors: dict[str, str] = {}

        def record_error(error: OSError) -> None:
            errors[error.filename] = f"The directory cannot be read: {error.strerror}."

        for directory in self._directories:
            for parent, subdirectories, names in os.walk(directory, onerror=record_error):
                subdirectories[:] = sorted(name for name in subdirectories if not name.startswith("."))
                for path in (Path(parent, name) for name in sorted(names)):
                    if not (file_stat := _stat_document(path)):
                        continue
                    if len(signatures) >= MAX_FILES:
                        errors[str(directory)] = f"Only the first {MAX_FILES:,} files are read."
                        break
                    size, changed_at = file_stat.st_size, file_stat.st_ctime_ns
                    signature = f"{size} {changed_at} {self._labels.local_only} {PARSER_VERSION}"
                    signatures[str(path)] = size, signature
        return signatures, errors

    async def _index_file(self, path: str, size: int, signature: str) -> None:
        result = await _parse_in_subprocess(path, size)
        sections, error = ([], result) if isinstance(result, str) else (result, None)
        passages = await asyncio.to_thread(self._build_passages, path, sections)
        for start in range(0, len(passages), PASSAGE_BATCH_SIZE):
            await self.memories.add_batch(passages[start : start + PASSAGE_BATCH_SIZE], threads=1)
        await self.repository.update_document(path, {passage.id for passage in passages}, signature, error)

    def _build_passages(self, path: str, sections: Sequence[Sequence[str]]) -> list[Memory]:
        """A passage's id is a hash of its text, so its review state survives edits elsewhere in the file."""
        passages, now = [], self.clock.get_time()
        for heading, body in sections:
            if len(heading.encode()) > MAX_HEADING_BYTES:  # move the full heading into the body
                body = f"{heading}\n{body}"
                heading = heading.encode()[:MAX_HEADING_BYTES].decode(errors="ignore")
            for passage in split_passages(body):
                text = f"{heading} – {passage}" if heading else passage
                digest = hashlib.blake2b(repr((path, text, self._labels.local_only)).encode(), digest_size=8)
                passages.append(Memory(f"k{digest.hexdigest()}", "document", text, now, self._labels, path))
        return passages


def _stat_document(path: Path) -> os.stat_result | None:
    """Symlinks are skipped, because they could expose files outside the listed directories."""
    if path.name.startswith((".", "~$")) or path.suffix.lower() not in SUFFIXES + UNSUPPORTED_SUFFIXES:
        return None
    try:
        str(path).encode()
        file_stat = path.lstat()
    except OSError, UnicodeEncodeError:  # deleted since the scan, or the name is not valid UTF-8
        return None
    return file_stat if stat.S_ISREG(file_stat.st_mode) else None


async def _parse_in_subprocess(path: str, size: int) -> list[list[str]] | str:
    """Return the sections, or an error message."""
    if size > MAX_FILE_BYTES:
        return f"It is larger than {MAX_FILE_BYTES >> 20} MiB."
    if (suffix := Path(path).suffix.lower()) in UNSUPPORTED_SUFFIXES:
        return f"The format {suffix} is not supported. Save it as .docx, .pdf or .txt."
    process = await asyncio.create_subprocess_exec(
        sys.executable, "-P", "-m", "gateway.memory.document_parser", path,
        stdin=asyncio.subprocess.DEVNULL, stdout=asyncio.subprocess.PIPE, stderr=asyncio.subprocess.DEVNULL,
    )  # fmt: skip
    try:
        async with asyncio.timeout(PARSE_TIMEOUT_SECONDS):
            output, _ = await process.communicate()
    except TimeoutError:
        return f"It could not be read in {PARSE_TIMEOUT_SECONDS} s."
    finally:
        if process.returncode is None:
            process.kill()
            await process.wait()
    return "Reading it failed." if process.returncode else await asyncio.to_thread(json.loads, output)
