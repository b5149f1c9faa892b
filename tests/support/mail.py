"""A real SMTP server on loopback, which wants TLS and a password."""

import ssl
from email import message_from_bytes, policy
from urllib.parse import quote

from aiosmtpd.controller import Controller
from aiosmtpd.smtp import AuthResult

from hookledger_cli.ports import free_ports

PASSWORD = "p@ss/word for mail"
PUBLIC_URL = "https://hooks.test"


class MailServer:
    """`scheme` is `smtps`, or `smtp` for STARTTLS. It listens while it is entered."""

    def __init__(self, authority, scheme="smtp"):
        (self.port,) = free_ports(1)
        self.url = f"{scheme}://mailer:{quote(PASSWORD, safe='')}@127.0.0.1:{self.port}"
        self.refusals = {}
        """For an address, the answers that it gets before it is accepted."""
        self._taken = []
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        authority.issue_cert("127.0.0.1").configure_cert(context)
        self._tls = (
            {"ssl_context": context, "auth_require_tls": False}
            if scheme == "smtps"
            else {"tls_context": context, "require_starttls": True, "auth_required": True}
        )

    @property
    def settings(self):
        return {"smtp_url": self.url, "smtp_from": "ledger@hooks.test", "public_url": PUBLIC_URL}

    def __enter__(self):
        self._controller = Controller(
            self, "127.0.0.1", self.port, server_hostname="mail", authenticator=_check, **self._tls
        )
        self._controller.start()
        return self

    def __exit__(self, *_):
        self._controller.stop()

    def inbox(self, address):
        return [email for recipients, email in self._taken if address in recipients]

    async def handle_RCPT(self, server, session, envelope, address, options):  # noqa: N802
        if self.refusals.get(address):
            return self.refusals[address].pop(0)
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):  # noqa: N802
        email = message_from_bytes(envelope.content, policy=policy.default)
        self._taken.append((envelope.rcpt_tos, email))
        return "250 OK"


def _check(server, session, envelope, mechanism, given):
    right = (given.login, given.password) == (b"mailer", PASSWORD.encode())
    return AuthResult(success=right, handled=False)
