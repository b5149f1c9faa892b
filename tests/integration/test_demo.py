import hashlib
import json
import os
import re
import shlex
import signal
import sys
import time
from contextlib import closing
from dataclasses import replace
from datetime import UTC, datetime

import httpx
import pytest
from standardwebhooks import Webhook

from hookledger import Attempt, DeliveryDetail
from hookledger_cli.child import Child, Program
from hookledger_cli.demo_check import mismatches
from hookledger_cli.demo_receiver import Arrival, receiving
from hookledger_cli.demo_shop import Published, SampleEndpoint
from hookledger_cli.ports import free_ports

DEADLINE_SECONDS = 180
AGREED = "The ledger agrees with the receivers on all 8 attempts."


def start_demo(folder, log_name, *flags):
    [port] = free_ports(1)
    command = [sys.executable, "-m", "hookledger_cli", "demo", f"--port={port}", *flags]
    env = {name: "" for name in os.environ if name.startswith("HOOKLEDGER_")}
    env |= {"XDG_DATA_HOME": str(folder), "HOOKLEDGER_DATA_DIR": str(folder / "real")}
    return closing(Child(Program("demo", command, folder / log_name, env)))


def await_output(demo, pattern):
    deadline = time.monotonic() + DEADLINE_SECONDS
    while not (found := re.search(pattern, output := demo.program.log.read_text())):
        assert demo.running, output
        assert time.monotonic() < deadline, output
        time.sleep(0.05)
    return found


def test_demo_checks_itself_and_serves_again_from_the_same_data(tmp_path):
    with start_demo(tmp_path, "once.log", "--once") as demo:
        status = demo.process.wait(DEADLINE_SECONDS)
        output = demo.program.log.read_text()
    assert status == 0, output
    assert AGREED in output
    assert output.count("signature verified") == 8
    assert "500 retrying, 502 retrying, 200 delivered" in output
    assert "500 retrying, 500 retrying, 500 failed" in output
    assert not (tmp_path / "real").exists()

    with start_demo(tmp_path, "serving.log") as demo:
        curl = await_output(demo, r"(?s)curl (.*?)\n\nRead the ledger")
        assert AGREED in curl.string
        url, _, authorization, _, content_type, _, body = shlex.split(curl[1].replace("\\\n", ""))
        headers = dict(header.split(": ") for header in (authorization, content_type))
        with httpx.Client(headers=headers, trust_env=False) as http:
            message = http.post(url, content=body).raise_for_status().json()
            assert len(http.get(url).json()["data"]) >= 3 + 3 + 1
        await_output(demo, rf"warehouse +{message['id']} +attempt 1 +signature verified")
        demo.process.send_signal(signal.SIGINT)
        assert demo.process.wait(DEADLINE_SECONDS) == 0


async def test_receiver_refuses_a_body_that_was_not_the_one_signed():
    secret, now, body = "whsec_" + "QUJD" * 8, datetime.now(UTC), json.dumps({"total": 1})
    headers = {
        "webhook-id": "msg_1",
        "webhook-timestamp": str(int(now.timestamp())),
        "webhook-signature": Webhook(secret).sign("msg_1", now, body),
    }
    seen = []
    async with receiving(seen.append) as receiver, httpx.AsyncClient(trust_env=False) as http:
        receiver.expect("shop", secret, [200])
        for sent, status in [(body, 200), (body + " ", 401)]:
            response = await http.post(f"{receiver.url}/shop", content=sent, headers=headers)
            assert response.status_code == status
    assert [arrival.verified for arrival in seen] == [True, False]


MESSAGE = Published("msg_1", "a", b"{}")
ARRIVAL = Arrival("shop", "msg_1", 1, b"{}", verified=True, answer=200)


def ledger(status="success", answers=(200,), payload=b"{}"):
    digest = hashlib.sha256(payload).hexdigest()
    attempts = [
        Attempt.model_construct(number=number, response_status_code=answer, payload_hash=digest)
        for number, answer in enumerate(answers, 1)
    ]
    return [DeliveryDetail.model_construct(status=status, attempts=attempts)]


@pytest.mark.parametrize(
    ("deliveries", "arrivals", "cause"),
    [
        (ledger(), [], "the receiver answered []"),
        (ledger(), [ARRIVAL, ARRIVAL], "the receiver answered [200, 200]"),
        (ledger(), [replace(ARRIVAL, verified=False)], "signatures that failed 1"),
        (ledger(), [replace(ARRIVAL, body=b"{ }")], "payloads that changed 1"),
        (ledger(status="pending"), [ARRIVAL], "deliveries are ['pending']"),
        (ledger(answers=()), [ARRIVAL], "answers are []"),
        (ledger(payload=b"[]"), [ARRIVAL], "hashes that differ 1"),
    ],
)
def test_check_names_each_way_in_which_the_accounts_can_differ(deliveries, arrivals, cause):
    endpoint = SampleEndpoint("shop", "works", ("a",), (200,))
    [fault] = mismatches(MESSAGE, endpoint, deliveries, arrivals)
    assert cause in fault
