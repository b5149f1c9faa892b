"""HTTPS, against a certificate authority made for the test."""

import ssl
from datetime import UTC, datetime

import pytest
import trustme

from hookledger_common.reasons import Reason
from hookledger_common.settings import StartupError
from hookledger_dispatcher.exchange import StaleConnection
from tests.support.receiver import Receiver
from tests.support.sending import sending

RECORDS = {"hook.test": ["127.0.0.1"]}


@pytest.fixture(scope="module")
def ca():
    return trustme.CA()


@pytest.fixture
def ca_file(ca, tmp_path):
    ca.cert_pem.write_to_path(tmp_path / "ca.pem")
    return tmp_path / "ca.pem"


def serving(certificate):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    certificate.configure_cert(context)
    # The receiver speaks only HTTP/1.1, so a sender that offered HTTP/2 would fail.
    context.set_alpn_protocols(["h2", "http/1.1"])
    return context


async def exchange(tls, ca_file):
    async with Receiver(tls=tls) as receiver, sending(RECORDS, ca_file=ca_file) as s:
        url = receiver.url("/?token=s3cret", host="hook.test").replace("//", "//u:s3cret@")
        return await s.post(url.replace("http:", "https:"), timeout_s=5)


async def test_good_certificate_is_accepted_and_its_connection_pooled(ca, ca_file):
    body = bytes(1_000_000)
    tls = serving(ca.issue_cert("hook.test"))
    async with Receiver(tls=tls) as receiver, sending(RECORDS, ca_file=ca_file) as s:
        url = receiver.url(host="hook.test")
        assert [(await s.post(url, body=body)).status for _ in range(2)] == [200, 200]
        receiver.respond = lambda request: b""
        assert await s.post(url, body=body) == StaleConnection()
    assert [(r.connection, r.body == body) for r in receiver.requests] == [(1, True)] * 3


@pytest.mark.parametrize(
    ("issue", "detail"),
    [
        (
            lambda ca: ca.issue_cert("hook.test", not_after=datetime(2020, 1, 1, tzinfo=UTC)),
            "expired",
        ),
        (lambda ca: ca.issue_cert("other.test"), "hook.test"),
        (lambda ca: trustme.CA().issue_cert("hook.test"), "issuer"),
    ],
    ids=["expired", "mismatched", "unknown authority"],
)
async def test_bad_certificate_is_a_tls_error_that_says_why(ca, ca_file, issue, detail):
    result = await exchange(serving(issue(ca)), ca_file)
    assert result.reason == Reason.TLS_ERROR
    assert detail in result.error
    assert "s3cret" not in result.error


async def test_ssl_cert_file_is_the_default_and_the_setting_replaces_it(
    ca, ca_file, tmp_path, monkeypatch
):
    tls = serving(ca.issue_cert("hook.test"))
    assert (await exchange(tls, None)).reason == Reason.TLS_ERROR
    monkeypatch.setenv("SSL_CERT_FILE", str(ca_file))
    assert (await exchange(tls, None)).status == 200
    trustme.CA().cert_pem.write_to_path(tmp_path / "other.pem")
    assert (await exchange(tls, tmp_path / "other.pem")).reason == Reason.TLS_ERROR


async def test_authorities_that_vanish_are_not_blamed_on_the_receiver(ca, ca_file):
    tls = serving(ca.issue_cert("127.0.0.1"))
    async with Receiver(tls=tls) as receiver, sending(ca_file=ca_file) as s:
        ca_file.unlink()
        assert "fault on its own machine" in (await s.post(receiver.url())).error


async def test_unusable_ca_file_stops_the_start(tmp_path):
    (tmp_path / "text.pem").write_text("not a certificate")
    for name in ("text.pem", "missing.pem"):
        with pytest.raises(StartupError, match="HOOKLEDGER_CA_FILE"):
            await exchange(None, tmp_path / name)
