"""The daily email. On the shared cluster a day lasts a second."""

import asyncio
import re
from collections import Counter
from email.message import EmailMessage

import pytest

from hookledger import Job
from hookledger_common.settings import StartupError, load_settings
from hookledger_query.mailer import Fate, Mailer
from tests.support.mail import PUBLIC_URL, MailServer
from tests.support.waiting import eventually, finished

HOSTILE = "Café\r\nBcc: spy@else.test\u2028=?utf-8?q?=0D=0ABcc:_spy@else.test?= <b>"


def told(emails):
    """Failures by endpoint name and reason. A burst may straddle two periods, and so two emails."""
    counts = Counter()
    for email in emails:
        for line in email.get_content().splitlines():
            if endpoint := re.fullmatch(r"(.+) \(ep_\w+\)|(Reported jobs)", line):
                name = endpoint[1] or endpoint[2]
            elif failed := re.match(r"  (\d+) (\w+)", line):
                counts[name, failed[2]] += int(failed[1])
    return counts


async def failing_app(hl, receiver, name, *addresses):
    app = (await hl.create_app(name, digest_emails=list(addresses), policy="none")).id
    await hl.create_endpoint(app, receiver.url("/500?token=hush"), name="Billing")
    await hl.publish(app, "ping", {})
    return app


async def test_each_app_that_asks_is_told_once_of_its_own_failures(hl, mail, receiver):
    receiver.respond = lambda request: int(request.target[1:4])
    mail.refusals |= {"gone@a.test": ["550 No such user"], "slow@a.test": ["450 Not now"] * 2}
    quiet = (await hl.create_app("Quiet", digest_emails=["quiet@a.test"])).id
    await hl.create_endpoint(quiet, receiver.url("/200"))
    await hl.publish(quiet, "ping", {})
    tested = await hl.create_endpoint(quiet, receiver.url("/500"))
    await hl.send_example(quiet, tested.id, event_type="ping")
    await finished(hl, quiet, 2)
    off = (await hl.create_app("Off", digest_emails=["off@a.test"], policy="none")).id
    await hl.update_app(off, digest_emails=[])
    await hl.create_endpoint(off, receiver.url("/500"))
    await hl.publish(off, "ping", {})
    await failing_app(hl, receiver, "Gone", "gone@a.test")
    await failing_app(hl, receiver, "Slow", "slow@a.test")
    await failing_app(hl, receiver, HOSTILE, "odd@a.test")
    app = await failing_app(hl, receiver, "Acme", "ops@a.test", "dev@a.test")
    await hl.create_endpoint(app, receiver.url("/404"), name="Search")
    await hl.create_endpoint(app, receiver.url("/200"), name="Healthy")
    await hl.publish(app, "ping", {})
    await hl.update_app(app, job_policy="none")
    await hl.report_job(app, Job(id="f", kind="fetch", subject="feed?token=hush"), error="no")

    await eventually(lambda: told(mail.inbox("ops@a.test")).total() >= 4)
    await eventually(lambda: mail.inbox("slow@a.test") and mail.inbox("odd@a.test"))
    emails = mail.inbox("ops@a.test")
    assert told(emails) == {
        ("Billing", "server_error"): 2,
        ("Search", "not_found"): 1,
        ("Reported jobs", "fetch"): 1,
    }
    assert mail.inbox("dev@a.test") == emails
    assert told(mail.inbox("slow@a.test")) == {("Billing", "server_error"): 1}
    assert not any(mail.inbox(f"{name}@a.test") for name in ("quiet", "off", "gone"))
    for email in emails:
        assert "hush" not in email.get_content()
        (link,) = re.findall(rf"{PUBLIC_URL}/api/v1(\S+)", email.get_content())
        rows = (await hl.http.get(link)).json()["data"]
        assert {row["status"] for row in rows} == {"failed"}
        assert len(rows) >= told([email]).total()

    (odd,) = mail.inbox("odd@a.test")
    assert odd["Subject"].startswith("1 failure in Café Bcc: spy@else.test = ?utf-8")
    assert (odd["Bcc"], odd.get_content_type()) == (None, "text/plain")
    assert not mail.inbox("spy@else.test")


async def test_only_plain_addresses_are_taken(hl, app):
    for address in ("ops", "a@b.test\r\nBcc: c@d.test", "Ops <a@b.test>", "a@b.test, c@d.test"):
        response = await hl.http.patch(f"/app/{app}", json={"digestEmails": [address]})
        assert response.json()["detail"][0]["loc"] == ["body", "digestEmails", 0]
    await hl.update_app(app, digest_emails=[" o'neil+hooks@b.test "])
    await hl.http.put(f"/app/{app}", json={"name": "Renamed"})
    assert (await hl.get_app(app)).digest_emails == ["o'neil+hooks@b.test"]
    assert (await hl.update_app(app, digest_emails=None)).digest_emails == []


@pytest.fixture
def environment(cluster, monkeypatch):
    for name, value in cluster.env.items():
        monkeypatch.setenv(name, value)
    return monkeypatch


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("SMTP_URL", "http://user:hush@mail.test"),
        ("SMTP_URL", "smtp://user:hush/hush@mail.test"),
        ("SMTP_FROM", ""),
        ("SMTP_FROM", "ledger"),
        ("PUBLIC_URL", ""),
    ],
)
def test_a_bad_mail_setting_is_named_at_start_and_not_quoted(environment, name, value):
    environment.setenv(f"HOOKLEDGER_{name}", value)
    with pytest.raises(StartupError, match=f"HOOKLEDGER_{name}") as refusal:
        load_settings()
    assert "hush" not in str(refusal.value)


async def test_mail_goes_only_to_a_trusted_server_that_is_up(environment, authority, caplog):
    server, settings, email = MailServer(authority, "smtps"), load_settings(), EmailMessage()
    email["From"] = email["To"] = "ops@a.test"
    assert await Mailer(server.url, settings).send(email, "app") is Fate.SERVER_AWAY
    with server:
        mailers = (
            Mailer(server.url, settings.model_copy(update={"ca_file": None})),
            Mailer(server.url.replace("word", "hush"), settings),
            Mailer(server.url, settings),
        )
        fates = await asyncio.gather(*(mailer.send(email, "app") for mailer in mailers))
    assert fates == [Fate.SERVER_AWAY, Fate.SERVER_AWAY, Fate.SETTLED]
    assert len(server.inbox("ops@a.test")) == 1
    assert not [r for r in caplog.records if "hookledger" in r.name and "hush" in r.message]
