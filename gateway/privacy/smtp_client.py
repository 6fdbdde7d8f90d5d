"""Sends email through the configured SMTP server, after writing the whole message to the egress log."""

import asyncio
import smtplib
import ssl
from contextlib import closing, suppress
from email.message import EmailMessage
from email.policy import SMTP
from email.utils import formatdate, make_msgid
from functools import partial

from gateway.core import lan
from gateway.privacy.egress import EgressContext, EgressGateway
from gateway.privacy.service_http_client import ServiceError, read_secret
from gateway.privacy.settings import EMAIL_ADDRESS, MailSettings

TIMEOUT_SECONDS = 15
EHLO_HOSTNAME = "[127.0.0.1]"  # the default would disclose this machine's host name to every recipient


class SmtpClient:
    def __init__(self, egress: EgressGateway, settings: MailSettings) -> None:
        self._egress, self._settings = egress, settings

    async def send_email(self, context: EgressContext, recipient: str, subject: str, text: str) -> None:
        settings = self._settings
        if not EMAIL_ADDRESS.fullmatch(recipient):
            raise ServiceError("The recipient is not a single valid email address.")
        password = read_secret(settings.password_env) if settings.username else ""
        message = EmailMessage(SMTP.clone(cte_type="7bit"))
        message["From"], message["To"] = settings.sender, recipient
        message["Subject"], message["Date"] = " ".join(subject.split()), formatdate(usegmt=True)
        message["Message-ID"] = make_msgid(domain=settings.sender.partition("@")[2])
        message.set_content(text)
        data = message.as_bytes()
        url = f"smtp://[{settings.host}]" if ":" in settings.host else f"smtp://{settings.host}"
        try:
            if settings.security == "none" and not await lan.is_lan_url(url):
                raise ServiceError('services.mail.security = "none" requires a server on the LAN.')
            await self._egress.log_unredacted_request(context, f"{url}:{settings.port}", data.decode())
            await asyncio.to_thread(self._deliver_message, password, recipient, data)
        except smtplib.SMTPResponseException as error:
            raise ServiceError(f"SMTP error {error.smtp_code}: {type(error).__name__}.") from None
        except (OSError, UnicodeError) as error:
            raise ServiceError(f"The email was not sent: {type(error).__name__}.") from None

    def _deliver_message(self, password: str, recipient: str, data: bytes) -> None:
        settings, tls_context = self._settings, ssl.create_default_context()
        security = settings.security or ("tls" if settings.port == 465 else "starttls")
        connect = partial(smtplib.SMTP_SSL, context=tls_context) if security == "tls" else smtplib.SMTP
        with closing(connect(settings.host, settings.port, EHLO_HOSTNAME, timeout=TIMEOUT_SECONDS)) as smtp:
            if security == "starttls":
                smtp.starttls(context=tls_context)
            if settings.username:
                smtp.login(settings.username, password)
            try:
                smtp.sendmail(settings.sender, [recipient], data)
            except smtplib.SMTPServerDisconnected:
                message = "The SMTP server disconnected, possibly after sending the email."
                raise ServiceError(message, safe_to_retry=False) from None
            with suppress(OSError):  # the server has already accepted the message
                smtp.quit()
