"""Merges the entries that describe one contact. No I/O."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from itertools import product

from gateway.locales.normalization import HAN
from gateway.privacy.contacts.file_import import MAX_VALUES_PER_FIELD, MIN_PHONE_DIGITS, Contact

_ANY_NAME = "*"


class ContactMerger:
    """An equal name alone is not a match: a false merge would send a message to the wrong person."""

    def __init__(self, contacts: Iterable[Contact]) -> None:
        self.contacts = list(contacts)
        self._index_by_address: dict[tuple[str, str], int] = {}  # by name key, and phone or email key
        self._indexes_by_name: dict[str, set[int]] = {}
        self._index_by_contact: dict[Contact, int] = {}
        for index, contact in enumerate(self.contacts):
            self._index_contact(index, contact)

    def add_contact(self, contact: Contact) -> bool:
        """Return whether `contact` was merged into an existing one."""
        if contact in self._index_by_contact:
            return True
        if (index := self._find_match(contact)) is not None:
            merged = _merge_contacts(self.contacts[index], contact)
            fields = (merged.nicknames, merged.phones, merged.emails, merged.addresses)
            if max(map(len, fields)) <= MAX_VALUES_PER_FIELD:
                self.contacts[index] = merged
                self._index_contact(index, contact)
                return True
        self.contacts.append(contact)
        self._index_contact(len(self.contacts) - 1, contact)
        return False

    def _index_contact(self, index: int, contact: Contact) -> None:
        self._index_by_contact[contact] = index
        name_key = _get_name_key(contact.name)
        self._indexes_by_name.setdefault(name_key, set()).add(index)
        for address_key in _get_address_keys(contact):
            for key in (name_key, _ANY_NAME, *(f"~{_get_name_key(name)}" for name in contact.nicknames)):
                self._index_by_address.setdefault((key, address_key), index)

    def _find_match(self, contact: Contact) -> int | None:
        # A nickname matches a name, but not another nickname: a couple can share that, and a landline.
        name_key, address_keys = _get_name_key(contact.name), _get_address_keys(contact)
        keys = [name_key, f"~{name_key}", *map(_get_name_key, contact.nicknames)]
        for key in product(keys if contact.name else [_ANY_NAME], address_keys):
            if (index := self._index_by_address.get(key)) is not None:
                return index
        for address_key in address_keys:
            index = self._index_by_address.get(("", address_key))
            if index is not None and not self.contacts[index].name:
                return index
        indexes = self._indexes_by_name.get(name_key, set())
        if contact.name and len(indexes) == 1:
            (index,) = indexes
            return index if _are_complementary(self.contacts[index], contact) else None
        return None


def _are_complementary(first: Contact, second: Contact) -> bool:
    """Whether to merge two contacts that share a name but no phone number or email address."""
    if (first.phones and second.phones) or (first.emails and second.emails):
        return False
    is_full_name = " " in _get_name_key(first.name)
    return is_full_name or not (_get_address_keys(first) and _get_address_keys(second))


def _merge_contacts(first: Contact, second: Contact) -> Contact:
    name, *nicknames = _merge_values(
        [first.name or second.name, *first.nicknames],
        filter(None, [second.name, *second.nicknames]),
        lambda left, right: _get_name_key(left) == _get_name_key(right),
    )
    return Contact(
        name,
        tuple(nicknames),
        _merge_values(first.phones, second.phones, _is_same_phone),
        _merge_values(first.emails, second.emails, lambda left, right: left.lower() == right.lower()),
        _merge_values(first.addresses, second.addresses, _contains_address),
    )


def _merge_values(
    existing: Sequence[str], added: Iterable[str], is_duplicate: Callable[[str, str], bool]
) -> tuple[str, ...]:
    return (*existing, *(new for new in added if not any(is_duplicate(old, new) for old in existing)))


def _split_words(text: str) -> list[str]:
    """Each Chinese character is a word, since exports differ in the spaces within a name."""
    return re.findall(rf"[{HAN}]|[^\W{HAN}]+", unicodedata.normalize("NFKC", text).casefold())


def _get_name_key(name: str) -> str:
    """Independent of word order: "Larsen, Ingrid" is "Ingrid Larsen"."""
    return " ".join(sorted(_split_words(name))) or name


def _contains_address(address: str, other: str) -> bool:
    return set(_split_words(address)) >= set(_split_words(other))


def _get_significant_digits(phone: str) -> str:
    return "".join(filter(str.isdecimal, phone.replace("(0)", ""))).lstrip("0")


def _is_same_phone(first: str, second: str) -> bool:
    """One may have a country code that the other lacks."""
    shorter, longer = sorted(map(_get_significant_digits, (first, second)), key=len)
    return shorter == longer or (len(shorter) >= MIN_PHONE_DIGITS and longer.endswith(shorter))


def _get_address_keys(contact: Contact) -> list[str]:
    phone_keys = (_get_significant_digits(phone)[-MIN_PHONE_DIGITS:] for phone in contact.phones)
    return [*filter(None, phone_keys), *(email.lower() for email in contact.emails)]
