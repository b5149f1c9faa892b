"""Tests share one Kafka, one MongoDB and one cluster, and keep apart by making their own apps."""

import pytest
import trustme

from tests.support.chat import ChatServer
from tests.support.cluster import Cluster
from tests.support.mail import MailServer
from tests.support.receiver import Receiver
from tests.support.servers import Servers


@pytest.fixture(scope="session")
def servers():
    with Servers() as running:
        yield running


@pytest.fixture(scope="session")
def chat():
    with ChatServer() as running:
        yield running


@pytest.fixture(scope="session")
def authority():
    """The only certificate authority that the shared cluster trusts."""
    return trustme.CA()


@pytest.fixture(scope="session")
def mail(authority):
    with MailServer(authority) as running:
        yield running


@pytest.fixture(scope="session")
def cluster(servers, chat, mail, authority, tmp_path_factory):
    """Never stop its replicas: a test that needs to makes a `Cluster` of its own."""
    directory = tmp_path_factory.mktemp("cluster")
    authority.cert_pem.write_to_path(ca_file := directory / "ca.pem")
    settings = chat.settings | mail.settings | {"digest_period_seconds": 1}
    with Cluster(servers, directory, ca_file=ca_file, **settings) as running:
        yield running
        for replica in running.replicas:
            assert replica.running, replica.log
            assert "Traceback" not in replica.log, replica.log


@pytest.fixture
async def hl(cluster):
    async with cluster.client() as client:
        yield client


@pytest.fixture
async def app(hl):
    """The id of a new app."""
    return (await hl.create_app("Acme")).id


@pytest.fixture
async def receiver():
    async with Receiver() as listening:
        yield listening
