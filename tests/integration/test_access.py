"""Every route in the OpenAPI document, with every kind of key and with another app's ids."""

import re
from dataclasses import dataclass

import pytest

from tests.support.waiting import collect, finished

A, E, M = "/app/{app}", "/app/{app}/endpoint/{endpoint}", "/app/{app}/msg/{msg}"

# Who, besides operators, may call what. A route must be in one of these, so that adding one
# means deciding who it is for.
ROUTES = {
    "public": ["GET /health", "GET /health/ping"],
    "operator": [],
    "reader": [],
    "reader portal viewer": [],
    "portal": [],
    "portal viewer": ["POST /auth/logout"],
    "publisher": [],
}
