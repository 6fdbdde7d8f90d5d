"""What an import skipped or changed."""

from dataclasses import dataclass, field
from typing import Any

MAX_WARNINGS = 100
MAX_WARNING_CHARS = 400


@dataclass
class ImportReport:
    encoding: str
    skipped_count: int = 0
    warning_count: int = 0
    warnings: list[str] = field(default_factory=list)  # the first MAX_WARNINGS

    def add_warning(self, line_number: int, message: str) -> None:
        self.warning_count += 1
        if self.warning_count <= MAX_WARNINGS:
            self.warnings.append(f"line {line_number}: {message}"[:MAX_WARNING_CHARS])

    def skip_entry(self, line_number: int, entry: str, cause: object) -> None:
        self.skipped_count += 1
        self.add_warning(line_number, f"skipped {entry}: {cause}")

    def to_json(self) -> dict[str, Any]:
        omitted_count = self.warning_count - len(self.warnings)
        return {
            "skipped": self.skipped_count,
            "encoding": self.encoding,
            "warnings": self.warnings + [f"and {omitted_count} more"] * bool(omitted_count),
        }
