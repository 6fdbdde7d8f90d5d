"""Admin operations on contacts, which redaction and the messages feature use."""

import asyncio
import base64
from typing import Annotated

from pydantic import Field

from gateway.core.declarations import CommandGroup, FileContent, Json, declare_operation
from gateway.core.errors import AdminError
from gateway.fleet.person_registry import normalize_name
from gateway.privacy.contacts.file_import import MAX_FIELD_CHARS, Contact, ContactsError, read_contacts
from gateway.privacy.contacts.repository import ContactRepository

CONTACTS_GROUP = CommandGroup("contacts", "names and numbers to hide from the cloud, and to hear better")

ContactField = Annotated[str, Field(max_length=MAX_FIELD_CHARS)]


@declare_operation("contacts import", "read a vCard or CSV file", console=True)
async def import_contacts(repository: ContactRepository, /, file: FileContent) -> Json:
    try:
        parsed = await asyncio.to_thread(read_contacts, base64.b64decode(file))
    except ContactsError as error:
        raise AdminError(f"No contacts were imported: {error}") from None
    total_count, merged_count = await repository.add_contacts(parsed.contacts)
    return {
        "read": len(parsed.contacts),
        "known": total_count,
        "added": len(parsed.contacts) - merged_count,
        "merged": merged_count,
        "ignored": parsed.ignored_names,
        **parsed.report.to_json(),
    }


@declare_operation("contacts list", "list the contacts", console=True)
async def list_contacts(repository: ContactRepository, /) -> Json:
    keys = ("name", "nicknames", "phones", "emails", "addresses")
    return [{key: getattr(contact, key) for key in keys} for contact in await repository.list_contacts()]


@declare_operation("contacts clear", "forget all contacts", console=True)
async def clear_contacts(repository: ContactRepository, /) -> Json:
    return {"known": await repository.delete_contacts()}


@declare_operation(console=True)
async def add_contact(
    repository: ContactRepository, /, name: str, phone: ContactField = "", email: ContactField = ""
) -> Json:
    phones, emails = (tuple(filter(None, [value.strip()])) for value in (phone, email))
    total_count, _ = await repository.add_contacts([Contact(normalize_name(name), (), phones, emails)])
    return {"known": total_count}


@declare_operation(console=True)
async def remove_contact(repository: ContactRepository, /, contact: Contact) -> Json:
    """`contact` must equal an element returned by `list_contacts`."""
    return {"known": await repository.delete_contacts(contact)}
