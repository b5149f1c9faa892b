"""These tests stop and freeze Kafka and MongoDB, so they have servers of their own."""

import logging

import pytest

from tests.support.cluster import Cluster
from tests.support.servers import Servers


@pytest.fixture(scope="package", autouse=True)
def _quiet_kafka_client():
    """It logs each failed connection, which would bury a failure's own output."""
    logger = logging.getLogger("aiokafka")
    logger.setLevel(logging.CRITICAL)
    yield
    logger.setLevel(logging.NOTSET)


@pytest.fixture(scope="package")
def servers():
    with Servers() as running:
        yield running


@pytest.fixture(scope="package")
def shared_cluster(servers, tmp_path_factory):
    with Cluster(servers, tmp_path_factory.mktemp("cluster")) as running:
        yield running


@pytest.fixture
async def cluster(shared_cluster):
    """A test may stop its replicas. The next finds them running again."""
    for replica in shared_cluster.replicas:
        if not replica.running:
            replica.start()
    await shared_cluster.healthy()
    return shared_cluster
