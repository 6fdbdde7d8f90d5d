"""Redacts outbound payloads, with one placeholder map per conversation."""

import asyncio
from collections.abc import Sequence
from functools import lru_cache
from threading import Lock
from typing import Self

from cachetools import LRUCache

from gateway.core.declarations import Json
from gateway.core.settings import PrivacySettings
from gateway.llm.embedding_model import EmbeddingModel
from gateway.privacy.contacts.file_import import Contact
from gateway.privacy.payload_redaction import redact_payload
from gateway.privacy.redaction.detector import PiiDetector
from gateway.privacy.redaction.known_values import KnownValue
from gateway.privacy.redaction.placeholders import PlaceholderLimitError, PlaceholderMap
from gateway.privacy.redaction.text import Span

MAX_CONVERSATIONS = 64  # eviction is safe, because each request redacts its whole history again
MAX_CACHED_TEXTS, MAX_CACHED_TEXT_CHARS = 1024, 2000  # history and tool specs recur in each request


class Redactor:
    def __init__(self, encoder: EmbeddingModel, terms: Sequence[str]) -> None:
        self._detector = PiiDetector(encoder)
        self._terms = [KnownValue("TERM", term) for term in terms]
        self._cached_find = lru_cache(MAX_CACHED_TEXTS)(self._detector.find_spans)
        self._conversations: LRUCache[str, tuple[PlaceholderMap, Lock]] = LRUCache(MAX_CONVERSATIONS)
        self.set_contacts([])

    @classmethod
    async def create_instance(cls, encoder: EmbeddingModel, settings: PrivacySettings) -> Self:
        return await asyncio.to_thread(cls, encoder, settings.terms)

    def set_contacts(self, contacts: Sequence[Contact]) -> None:
        known_values = list(self._terms)
        for contact in contacts:
            details = {"PHONE": contact.phones, "EMAIL": contact.emails, "ADDRESS": contact.addresses}
            for kind, values in {"PERSON": (contact.name, *contact.nicknames), **details}.items():
                known_values += [KnownValue(kind, value) for value in values if value]
        self._detector.set_known_values(known_values)
        self._cached_find.cache_clear()

    def clear_caches(self) -> None:
        self._conversations.clear()
        self._cached_find.cache_clear()

    def redact_text(self, text: str) -> str:
        """Redact `text` with an empty placeholder map. Blocking."""
        return PlaceholderMap().redact_texts([text], self._find_spans)[0]

    async def redact_body(self, conversation_id: str, body: Json) -> tuple[str, PlaceholderMap]:
        """Return the redacted JSON, and the placeholder map that restores the response."""
        placeholders, lock = self._conversations.setdefault(conversation_id, (PlaceholderMap(), Lock()))

        def redact_with_lock() -> str:
            with lock:
                return redact_payload(body, lambda texts: placeholders.redact_texts(texts, self._find_spans))

        try:
            return await asyncio.to_thread(redact_with_lock), placeholders
        except PlaceholderLimitError:
            self._conversations.pop(conversation_id, None)
            raise

    def _find_spans(self, text: str) -> list[Span]:
        is_cacheable = len(text) <= MAX_CACHED_TEXT_CHARS
        return self._cached_find(text) if is_cacheable else self._detector.find_spans(text)
