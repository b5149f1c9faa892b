"""Alerts and the daily email, through crashes, a second replica, an outage and a rebuild."""

import asyncio
import json
import signal

from tests.integration.test_digest import failing_app, told
from tests.support.cluster import Cluster
from tests.support.mail import PASSWORD, MailServer
from tests.support.receiver import Receiver
from tests.support.waiting import eventually, finished


async def test_nothing_is_lost_or_told_twice(servers, authority, tmp_path, receiver):
    mail = MailServer(authority)
    authority.cert_pem.write_to_path(ca_file := tmp_path / "ca.pem")
    receiver.respond = lambda request: 500
    settings = mail.settings | {"ca_file": ca_file, "digest_period_seconds": 2}

    def failures():
        return told(mail.inbox("ops@a.test")).total()

    with Cluster(servers, tmp_path, **settings) as cluster:
        async with cluster.client() as hl, Receiver() as pager:
            await cluster.add("query").healthy()
            queries = [replica for replica in cluster.replicas if replica.name == "query"]
            await hl.create_endpoint("operator", pager.url())
            await cluster["dispatcher"].stop(signal.SIGKILL)
            app = await failing_app(hl, receiver, "Acme", "ops@a.test")
            await cluster["ingest"].restart(signal.SIGKILL)
            cluster["dispatcher"].start()
            await pager.wait_for(2, within_s=60)
            await eventually(lambda: any("daily email waits" in q.log for q in queries), 60)

            with mail:
                await eventually(failures, 60)
                await finished(hl, "operator", 2)
                await asyncio.gather(*(replica.stop() for replica in cluster.replicas))
                status, output = await cluster.command("rebuild", "--yes")
                assert status == 0, output
                await asyncio.gather(*(replica.start().healthy() for replica in cluster.replicas))
                await hl.publish(app, "ping", {})
                await eventually(lambda: failures() >= 2, 60)
                await pager.wait_for(3, within_s=60)

            assert len({email["Message-ID"] for email in mail.inbox("ops@a.test")}) == 2
            assert failures() == 2
            types = sorted(json.loads(request.body)["type"] for request in pager.requests)
            assert types == ["endpoint.created", *["message.attempt.exhausted"] * 2]
            for replica in cluster.replicas:
                assert PASSWORD not in replica.log
                assert "Traceback" not in replica.log, replica.log
