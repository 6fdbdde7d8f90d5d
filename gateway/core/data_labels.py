"""Ownership, provenance and privacy labels, carried by every stored or prompted item."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

HOUSEHOLD = "household"  # the owner id of turns at a shared device


@dataclass(frozen=True, slots=True)
class DataLabels:
    owner: str
    sources: frozenset[str] = frozenset()
    local_only: bool = False
    untrusted: bool = False

    @classmethod
    def from_row(cls, row: Any) -> DataLabels:
        return cls(
            row["owner"],
            frozenset(json.loads(row["sources"])),
            bool(row["local_only"]),
            bool(row["untrusted"]),
        )

    def to_columns(self) -> tuple[str, str, bool, bool]:
        """The values of the columns owner, sources, local_only and untrusted."""
        return self.owner, json.dumps(sorted(self.sources)), self.local_only, self.untrusted

    def with_source(self, source_id: str) -> DataLabels:
        """Labels for a quotation of the item `source_id`, which becomes the only direct source."""
        return DataLabels(self.owner, frozenset([source_id]), self.local_only, self.untrusted)

    def merge_with(self, others: Iterable[DataLabels]) -> DataLabels:
        """Labels for derived content: it is local-only or untrusted if any input is."""
        all_labels = [self, *others]
        return DataLabels(
            self.owner,
            frozenset().union(*(labels.sources for labels in all_labels)),
            any(labels.local_only for labels in all_labels),
            any(labels.untrusted for labels in all_labels),
        )
