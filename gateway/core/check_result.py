"""The result of a health check, as `hearth doctor` reports it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, Self

from gateway.core.paths import DataPaths


@dataclass(frozen=True, slots=True)
class CheckResult:
    subject: str
    state: Literal["ok", "warn", "fail"]
    message: str
    remediation: str = ""

    def to_json(self) -> dict[str, str]:
        return {"part": self.subject, "state": self.state, "found": self.message, "mend": self.remediation}

    @classmethod
    def from_json(cls, fields: Mapping[str, Any]) -> Self:
        return cls(fields["part"], fields["state"], fields["found"], fields["mend"])


def describe_access_fix(paths: DataPaths) -> str:
    """The remediation for a configured directory that the daemon cannot access."""
    sandbox_hint = " Then run `sudo hearth install` to grant the service access." if paths.is_service else ""
    return f"Check its path in hearth.toml, and that its drive is mounted.{sandbox_hint}"
