"""The AsyncAPI document for the topics that other services use."""

from importlib.metadata import version
from typing import Any

from fastapi import APIRouter
from faststream.kafka import KafkaBroker
from faststream.specification import AsyncAPI

from hookledger_common.api.messages import schema_of
from hookledger_common.jobs import JobRetry
from hookledger_common.kafka.topics import Topics
from hookledger_ingest.cloudevents import Attributes, CloudEvent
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
        """Each record is one message to publish: a JSON request, or a CloudEvent."""

    api = AsyncAPI(broker, title="Hookledger", version=version("hookledger"))
    specification = api.to_specification().to_jsonable()
    (payload,) = specification["components"]["schemas"]
    specification["components"]["schemas"][payload] = schema_of(PublishRequest)
    messages = specification["components"]["messages"]
    ((name, channel),) = specification["channels"].items()
    (operation,) = specification["operations"].values()
    for title, message in _cloud_events().items():
        messages[title] = {"title": title} | message
        channel["messages"][title] = {"$ref": f"#/components/messages/{title}"}
        operation["messages"].append({"$ref": f"#/channels/{name}/messages/{title}"})
    _add_job_retries(specification, topics.job_retries)
    return specification


def _add_job_retries(specification: dict[str, Any], topic: str) -> None:
    message = {"title": "JobRetry", "contentType": "application/json"}
    specification["components"]["messages"]["JobRetry"] = message | {"payload": schema_of(JobRetry)}
    specification["channels"][topic] = {
        "address": topic,
        "description": "Each record is a reported job whose retry is due.",
        "messages": {"JobRetry": {"$ref": "#/components/messages/JobRetry"}},
    }
    specification["operations"][topic] = {
        "action": "send",
        "channel": {"$ref": f"#/channels/{topic}"},
        "messages": [{"$ref": f"#/channels/{topic}/messages/JobRetry"}],
    }


def _cloud_events() -> dict[str, dict[str, Any]]:
    attributes = schema_of(Attributes)
    headers = {
        "type": "object",
        "properties": {f"ce_{name}": each for name, each in attributes["properties"].items()},
        "required": [f"ce_{name}" for name in attributes["required"]],
    }
    return {
        "StructuredCloudEvent": {
            "contentType": "application/cloudevents+json",
            "payload": schema_of(CloudEvent),
        },
        "BinaryCloudEvent": {
            "headers": headers,
            "payload": {"description": "UTF-8, of the type in the content-type header or JSON."},
        },
    }
