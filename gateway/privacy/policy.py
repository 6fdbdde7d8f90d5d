"""Decides whether content may be sent externally, from its text and its author.

Stored labels are not enough: imports, subscriptions and rows of earlier releases were never classified.
"""

import asyncio
import json
from collections.abc import Collection, Iterable
from dataclasses import dataclass

from gateway.core.data_labels import DataLabels
from gateway.core.settings import Settings
from gateway.fleet.arguments import Role
from gateway.fleet.person_registry import PersonRegistry
from gateway.privacy.sensitivity.classifier import SensitivityClassifier
from gateway.store.database import Store

# The audit table records the author of a guest's turn, which `turns` never stores.
_SOURCE_TURNS = """
    SELECT owner, said_local_only FROM turns WHERE id IN (SELECT value FROM json_each(?1))
    UNION SELECT owner, 0 FROM audit WHERE turn IN (SELECT value FROM json_each(?1))
"""


def is_local_only_role(settings: Settings, role: Role) -> bool:
    """Content from a child or a guest is local-only unless the settings enable `cloud` for that role."""
    return role in ("child", "guest") and not getattr(settings.roles, role).cloud


@dataclass(frozen=True)
class EgressPolicy:
    classifier: SensitivityClassifier
    settings: Settings
    store: Store
    people: PersonRegistry

    async def is_local_only(self, texts: Iterable[str], labels: Collection[DataLabels]) -> bool:
        """`labels` are those of the items that `texts` come from."""
        return (
            any(item_labels.local_only for item_labels in labels)
            or await self._has_local_only_source(labels)
            or await asyncio.to_thread(self._has_sensitive_topic, texts)
        )

    def _has_sensitive_topic(self, texts: Iterable[str]) -> bool:
        topics = self.settings.privacy.effective_topics
        distinct_texts = filter(str.strip, dict.fromkeys(texts))
        return any(self.classifier.classify_text(text) & topics for text in distinct_texts)

    async def _has_local_only_source(self, labels: Collection[DataLabels]) -> bool:
        sources = sorted({source for item_labels in labels for source in item_labels.sources})
        rows = await self.store.fetch_rows(_SOURCE_TURNS, json.dumps(sources)) if sources else []
        authors = {item_labels.owner for item_labels in labels} | {row["owner"] for row in rows}
        people = filter(None, map(self.people.get, authors))
        return any(row["said_local_only"] for row in rows) or any(
            person.local_only or is_local_only_role(self.settings, person.role) for person in people
        )
