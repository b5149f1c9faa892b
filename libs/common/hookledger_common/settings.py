"""Every service's settings. Each field is the variable `HOOKLEDGER_<NAME>`."""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    IPvAnyNetwork,
    SecretStr,
    ValidationError,
    ValidationInfo,
)
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from hookledger_common.mail import clean_address, parse_smtp_url

MIB = 1024 * 1024


def _split(value: Any) -> Any:
    return value.replace(",", " ").split() if isinstance(value, str) else value


def _usable_for_mail(url: SecretStr, earlier: ValidationInfo) -> SecretStr:
    parse_smtp_url(url.get_secret_value())
    if not (earlier.data.get("smtp_from") and earlier.data.get("public_url")):
        raise ValueError("The email also needs HOOKLEDGER_SMTP_FROM and HOOKLEDGER_PUBLIC_URL.")
    return url


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="HOOKLEDGER_", env_ignore_empty=True, str_strip_whitespace=True, frozen=True
    )

    host: str = Field("127.0.0.1", description="Address to listen on.")
    port: int = Field(8071, ge=1, le=65535, description="Port for the API, health and metrics.")
    admin_token: SecretStr = Field(min_length=1, description="The operator's bearer token.")
    encryption_key: SecretStr = Field(
        min_length=32, description="Random text that encrypts the `config` topic."
    )
    public_url: str | None = Field(None, description="Where users reach Hookledger, for links.")
    peers: Annotated[list[str], NoDecode, BeforeValidator(_split)] = Field(
        [], description="Base URLs of services whose health and metrics this one includes."
    )
    log_level: Literal["debug", "info", "warning", "error"] = Field(
        "info", description="Or debug, warning or error."
    )

    kafka_bootstrap: str = Field(description="Kafka brokers, as `host:port,host:port`.")
    topic_prefix: str = Field(
        "hookledger",
        pattern=r"^[A-Za-z0-9._-]+$",
        description="Starts the name of each topic and consumer group.",
    )
    partitions: int = Field(12, ge=1, description="Partitions of each new topic but `config`.")
    replicas: int = Field(3, ge=1, description="Replicas of each new topic.")
    session_timeout_seconds: float = Field(
        10, gt=0, description="How long a silent replica keeps its partitions."
    )
    mongo_url: SecretStr = Field(description="MongoDB connection string.")
    mongo_database: str = Field(
        "hookledger", description="The database that holds the collections."
    )
    retention_days: float = Field(
        14, gt=0, allow_inf_nan=False, description="Kafka keeps records three days longer."
    )

    allow_network: Annotated[list[IPvAnyNetwork], NoDecode, BeforeValidator(_split)] = Field(
        [], description="Private networks that deliveries may reach, such as `127.0.0.0/8`."
    )
    ca_file: Path | None = Field(
        None, description="Certificate authorities that receivers are checked against."
    )
    dns_servers: Annotated[list[str], NoDecode, BeforeValidator(_split)] = Field(
        [], description="Name servers for receivers' hosts, in place of the system's."
    )

    slack_api_url: str = Field("https://slack.com/api", description="For Slack bot tokens.")
    discord_api_url: str = Field("https://discord.com/api/v10", description="For Discord bots.")
    send_capacity: int = Field(
        4096,
        ge=8,
        description="Bounds a dispatcher's requests in flight, at about 35 KB of memory a unit. "
        "A request takes 1, TLS 2 more, and each 16 KiB of payload 1 more.",
    )

    refusals_logged_per_second: float = Field(
        50, ge=1, description="For each ingest process. Past it, refused publishes are counted."
    )
    smtp_from: Annotated[str, AfterValidator(clean_address)] | None = Field(
        None, description="The address that the daily email comes from."
    )
    smtp_url: Annotated[SecretStr, AfterValidator(_usable_for_mail)] | None = Field(
        None, description="Enables the daily email, as in `smtps://user:password@host`."
    )
    digest_period_seconds: int = Field(86_400, ge=1, description="What one email covers.")

    max_payload_bytes: int = Field(MIB, ge=1, description="A payload past it gets a 413.")
    max_json_depth: int = Field(128, ge=1, description="How deep a payload may nest.")
    max_batch_messages: int = Field(1000, ge=1, description="Messages in one batch.")
    max_batch_bytes: int = Field(16 * MIB, ge=1, description="The body of one batch.")
    max_url_bytes: int = Field(8192, ge=1, description="An endpoint's URL.")
    max_endpoints_per_app: int = Field(1000, ge=1, description="Endpoints in one app.")


class StartupError(Exception):
    """A service cannot start. The message is for the operator, and gives the fix."""


def load_settings() -> Settings:
    try:
        return Settings()
    except ValidationError as error:
        faults = (f"HOOKLEDGER_{str(e['loc'][0]).upper()}: {e['msg']}" for e in error.errors())
        raise StartupError("Check these settings. " + "; ".join(faults)) from None
