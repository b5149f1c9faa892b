"""The feeds to follow: a TOML file with one table for each channel."""

import tomllib
from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field, HttpUrl, StringConstraints, TypeAdapter


class Channel(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    url: HttpUrl
    full_text: bool = False
    max_characters: int = Field(20_000, ge=1)
    article_hosts: list[str] = []
    """A feed's links are a stranger's, so only these hosts and the feed's own are visited."""


# A channel's name is also the name of its files.
_Name = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9_-]{1,64}$")]


def read_channels(path: Path) -> dict[str, Channel]:
    return TypeAdapter(dict[_Name, Channel]).validate_python(tomllib.loads(path.read_text("utf-8")))
