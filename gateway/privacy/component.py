"""Keeps the redactor's known values in sync with the contacts."""

from gateway.privacy.contacts.repository import ContactRepository
from gateway.privacy.redaction.redactor import Redactor


async def setup(contacts: ContactRepository, redactor: Redactor) -> None:
    await contacts.add_listener(redactor.set_contacts)
