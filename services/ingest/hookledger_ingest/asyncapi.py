"""The AsyncAPI document for the topic that other services write to."""

from importlib.metadata import version
from typing import Any

from fastapi import APIRouter
from faststream.kafka import KafkaBroker
from faststream.specification import AsyncAPI

from hookledger_common.api.messages import schema_of
from hookledger_common.kafka.topics import Topics
from hookledger_ingest.requests import PublishRequest


def router(topics: Topics) -> APIRouter:
    routes = APIRouter()

    @routes.get("/asyncapi.json", include_in_schema=False)
    def asyncapi() -> Any:
        return document(topics)

    return routes


def document(topics: Topics) -> Any:
    # Never connected. The document is public, so it does not give the brokers' addresses.
    broker = KafkaBroker(specification_url="your-kafka:9092")

    @broker.subscriber(topics.requests, title=topics.requests)
    def publish(body: dict[str, Any]) -> None:
        """Each record is one message to publish, as JSON."""

    api = AsyncAPI(broker, title="Hookledger", version=version("hookledger"))
    specification = api.to_specification().to_jsonable()
    (payload,) = specification["components"]["schemas"]
    specification["components"]["schemas"][payload] = schema_of(PublishRequest)
    return specification
