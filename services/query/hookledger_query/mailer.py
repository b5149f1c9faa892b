"""Hands an email to the mail server."""

import asyncio
import logging
from email.message import EmailMessage
from enum import Enum, auto

import aiosmtplib

from hookledger_common.mail import parse_smtp_url
from hookledger_common.settings import Settings

logger = logging.getLogger(__name__)

_WITHIN_S = 20
"""A rebalance waits for the email that is being sent, and allows 30 s."""


class Fate(Enum):
    SETTLED = auto()
    """Taken, or refused for good."""
    PUT_OFF = auto()
    """The server takes other emails, and may take this one later."""
    SERVER_AWAY = auto()


class Mailer:
    def __init__(self, url: str, settings: Settings) -> None:
        self._server = parse_smtp_url(url)
        self._ca_file = str(settings.ca_file) if settings.ca_file else None

    async def send(self, email: EmailMessage, app_id: str) -> Fate:
        server = self._server
        client = aiosmtplib.SMTP(
            hostname=server.host,
            port=server.port,
            username=server.username,
            password=server.password,
            use_tls=server.tls,
            start_tls=server.starttls,
            cert_bundle=self._ca_file,
        )
        try:
            async with asyncio.timeout(_WITHIN_S):
                await client.connect()
                refused, _ = await client.send_message(email)
        except aiosmtplib.SMTPRecipientsRefused as error:
            return _refused(app_id, [each.code for each in error.recipients])
        except aiosmtplib.SMTPDataError as error:
            return _refused(app_id, [error.code])
        except (aiosmtplib.SMTPException, OSError) as error:
            # Not the error's text: a server may quote the credentials that it turned down.
            cause = f"{type(error).__name__} {getattr(error, 'code', '')}".strip()
            logger.warning("The daily email waits for HOOKLEDGER_SMTP_URL to work: %s", cause)
            return Fate.SERVER_AWAY
        finally:
            # Without a QUIT, whose failure would hide that the email was taken.
            client.close()
        if refused:
            logger.warning("%d recipients of %s were refused the daily email", len(refused), app_id)
        return Fate.SETTLED


def _refused(app_id: str, codes: list[int]) -> Fate:
    logger.warning("The mail server refused the daily email of %s with %s", app_id, codes)
    return Fate.PUT_OFF if min(codes) < 500 else Fate.SETTLED
