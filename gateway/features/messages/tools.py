"""The `send_message` tool."""

from collections.abc import Sequence
from dataclasses import dataclass

from cachetools import FIFOCache

from gateway.core.rate_limit import TokenBucket
from gateway.locales.normalization import normalize_transcript
from gateway.privacy.contacts.file_import import Contact
from gateway.privacy.egress import EgressGateway
from gateway.privacy.service_http_client import ServiceEndpoint, ServiceHttpClient
from gateway.privacy.settings import EndpointSettings, MailSettings
from gateway.privacy.smtp_client import SmtpClient
from gateway.tools.response_formatter import FORMATTERS
from gateway.tools.schemas import build_nonblank_schema, build_string_schema, build_tool_spec
from gateway.tools.service_errors import wrap_service_errors
from gateway.tools.tool import Arguments, Tool, ToolContext, ToolResult, create_error

MAX_TEXT_CHARS = 1000  # the confirmation prompt includes the whole text
MAX_MESSAGES_PER_HOUR = 30  # for the whole household
MAX_PENDING_CONFIRMATIONS = 256
MAX_LISTED_RECIPIENTS = 5


@dataclass(frozen=True, slots=True)
class Recipient:
    name: str
    address: str
    uses_smtp: bool


class AddressBook:
    def __init__(self, contacts: Sequence[Contact] = ()) -> None:
        self._by_name_or_address: dict[str, list[Contact]] = {}
        self._by_name_part: dict[str, list[Contact]] = {}
        for contact in contacts:
            for name in {normalize_transcript(name) for name in (contact.name, *contact.nicknames)}:
                self._by_name_or_address.setdefault(name, []).append(contact)
            for address in {*contact.emails, *contact.phones}:
                self._by_name_or_address.setdefault(address.lower(), []).append(contact)
            for part in set(normalize_transcript(contact.name).split()):
                self._by_name_part.setdefault(part, []).append(contact)

    def find_contacts(self, name: str) -> list[Contact]:
        """Match a full name, nickname or address, or else one word of a name. Matching is exact."""
        if not (normalized := normalize_transcript(name)):
            return []
        exact = self._by_name_or_address.get(name.strip().lower()) or self._by_name_or_address.get(normalized)
        return exact or self._by_name_part.get(normalized, [])


class MessageTools:
    def __init__(
        self, egress: EgressGateway, mail: MailSettings | None, webhook: EndpointSettings | None
    ) -> None:
        self._smtp_client = SmtpClient(egress, mail) if mail else None
        self._http_client, self._webhook = ServiceHttpClient(egress), webhook
        self._address_book = AddressBook()
        self._prompted: FIFOCache[tuple[str, ...], Recipient | None] = FIFOCache(MAX_PENDING_CONFIRMATIONS)
        self._rate_limit = TokenBucket(MAX_MESSAGES_PER_HOUR, MAX_MESSAGES_PER_HOUR / 3600)

    def set_contacts(self, contacts: Sequence[Contact]) -> None:
        self._address_book = AddressBook(contacts)

    def build_tool(self) -> Tool:
        description = "Send a text message or an e-mail to a contact."
        properties = {
            "to": build_nonblank_schema("A contact's name"),
            "text": build_nonblank_schema("The message, as the contact will read it", MAX_TEXT_CHARS),
            "subject": build_string_schema("Only if the user gave one"),
            "via": {"enum": ["email", "text"], "description": "Only if the user said which"},
        }
        channels = {"e-mail": self._smtp_client, "the webhook": self._webhook}
        return Tool(
            build_tool_spec("send_message", description, properties, "to", "text"),
            "messages",
            wrap_service_errors("send_failed", self._send_message),
            timeout=90,
            destination=" or ".join(name for name, channel in channels.items() if channel),
            describe_call=self._describe_message,
        )

    def _find_recipients(self, arguments: Arguments) -> list[Recipient]:
        """Return one recipient per matching contact: the address in `to`, or else its first usable one."""
        to, via, recipients = arguments["to"].strip(), arguments.get("via"), []
        for contact in self._address_book.find_contacts(to):
            candidates = []
            if self._smtp_client and via != "text":
                candidates += [Recipient(contact.name or email, email, True) for email in contact.emails]
            if self._webhook and via != "email":
                addresses = (*contact.phones, *contact.emails)
                candidates += [Recipient(contact.name or address, address, False) for address in addresses]
            exact = [candidate for candidate in candidates if candidate.address.lower() == to.lower()]
            recipients += (exact or candidates)[:1]
        return list(dict.fromkeys(recipients))

    def _describe_message(self, arguments: Arguments, context: ToolContext) -> str:
        render = FORMATTERS[context.caller.language].render_verbatim
        recipients = self._find_recipients(arguments)
        recipient = recipients[0] if len(recipients) == 1 else None
        self._prompted[_get_confirmation_key(arguments, context)] = recipient
        if not recipient:
            return render("message_no_recipient", name=arguments["to"])
        text, subject = _get_printable(arguments, "text"), _get_printable(arguments, "subject")
        text = render("message_subject", text=text, subject=subject) if subject else text
        return render("message_send", name=recipient.name, address=recipient.address, text=text)

    async def _send_message(self, arguments: Arguments, context: ToolContext) -> ToolResult:
        render, to = FORMATTERS[context.caller.language].render_verbatim, arguments["to"]
        if len(recipients := self._find_recipients(arguments)) > 1:
            choices = (f"{match.name}, {match.address}" for match in recipients[:MAX_LISTED_RECIPIENTS])
            message = render("which_contact", names=render("contact_separator").join(choices))
            return ToolResult("error", message, "Nothing was sent. Ask the user.")
        if not recipients:
            message = render("no_address" if self._address_book.find_contacts(to) else "no_contact", name=to)
            return ToolResult("error", message, "See `hearth contacts list` and [services].")
        [recipient] = recipients
        if self._prompted.pop(_get_confirmation_key(arguments, context), recipient) != recipient:
            return create_error(render("contact_changed"), "The recipient differs from the confirmed one.")
        if self._rate_limit.get_wait_seconds():
            return create_error(render("rate_limited"), f"The limit is {MAX_MESSAGES_PER_HOUR} per hour.")
        self._rate_limit.take_token()
        egress_context = context.create_egress_context("a message")
        text, subject = _get_printable(arguments, "text"), _get_printable(arguments, "subject")
        if recipient.uses_smtp and self._smtp_client:
            subject = subject or render("phone_subject")
            await self._smtp_client.send_email(egress_context, recipient.address, subject, text)
        elif self._webhook:
            body = {"name": recipient.name, "to": recipient.address, "subject": subject, "text": text}
            await self._http_client.post(egress_context, ServiceEndpoint.from_settings(self._webhook), body)
        return ToolResult("ok", render("message_sent", name=recipient.name), values=(recipient.name,))


def _get_confirmation_key(arguments: Arguments, context: ToolContext) -> tuple[str, ...]:
    values = (arguments.get(name, "") for name in ("to", "text", "subject", "via"))
    return context.caller.conversation_id, *values


def _get_printable(arguments: Arguments, name: str) -> str:
    """Omit the characters that the user cannot hear in the confirmation prompt."""
    return "".join(char for char in arguments.get(name, "") if char.isprintable() or char.isspace()).strip()
