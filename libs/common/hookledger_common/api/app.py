"""Assembles the HTTP application of a process."""

from collections.abc import Iterable
from http import HTTPStatus
from importlib.metadata import version
from typing import Any

from fastapi import APIRouter, Depends, FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from fastapi.security import HTTPBearer
from pymongo.errors import PyMongoError
from starlette.exceptions import HTTPException

from hookledger_common.api import probes
from hookledger_common.api.gate import PREFIX, FastRoute, Gate
from hookledger_common.api.models import ErrorOut
from hookledger_common.batching import away
from hookledger_common.errors import Refusal
from hookledger_common.runtime import Runtime

_ERRORS: dict[int | str, dict[str, Any]] = {
    status: {"model": ErrorOut} for status in (401, 403, 404, 409, 413, 422, 503)
}


def build_api(runtime: Runtime, routers: Iterable[APIRouter]) -> FastAPI:
    api = FastAPI(
        title="Hookledger",
        version=version("hookledger"),
        openapi_url=f"{PREFIX}/openapi.json",
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
        generate_unique_id_function=lambda route: route.name,
    )
    for kind in (Refusal, RequestValidationError, HTTPException, PyMongoError):
        api.add_exception_handler(kind, _render_error)
    api.include_router(probes.router(runtime))
    # The gate checks the token. This only puts it in the OpenAPI document.
    bearer = Depends(HTTPBearer(auto_error=False))
    for router in routers:
        api.include_router(router, prefix=PREFIX, dependencies=[bearer], responses=_ERRORS)
    return api


def build_app(runtime: Runtime, routers: Iterable[APIRouter], fast: FastRoute | None) -> Gate:
    return Gate(runtime, build_api(runtime, routers), fast)


async def _render_error(request: Request, error: Exception) -> JSONResponse:
    if isinstance(error, RequestValidationError):
        # Pydantic's own entries repeat the input, which may be a secret.
        detail = [
            {"loc": e["loc"], "msg": e["msg"].removeprefix("Value error, "), "type": e["type"]}
            for e in error.errors()
        ]
        return JSONResponse({"code": "validation", "detail": detail}, 422)
    if isinstance(error, HTTPException):
        status = HTTPStatus(error.status_code)
        body = {
            "code": status.name.lower(),
            "detail": f"{status.phrase}: see {PREFIX}/openapi.json",
        }
        return JSONResponse(body, status, error.headers)
    refusal = error if isinstance(error, Refusal) else away("MongoDB")
    return JSONResponse(refusal.body(), refusal.status)
