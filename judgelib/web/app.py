"""The web application: its guards, its login and its routes."""

from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Annotated, Any

import msgspec
from fastapi import Depends, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import RedirectResponse
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException
from starlette.middleware.body_limit import RequestBodyLimitMiddleware

from judgelib.alignment.history import UnknownVersion
from judgelib.config import Config
from judgelib.errors import JudgelibError, Stopped
from judgelib.labelling.drawing.sightings import Sightings
from judgelib.labels.shared import SharedLabels
from judgelib.store.formats import digest
from judgelib.threads import StillWorking
from judgelib.web.access import Body, Sessions, check_key, parse, require_access
from judgelib.web.alignment.api import alignment_api_routes
from judgelib.web.alignment.page import alignment_routes
from judgelib.web.explore.answers import Answers
from judgelib.web.explore.compare import compare_routes
from judgelib.web.explore.day import day_routes
from judgelib.web.explore.exports import Exports
from judgelib.web.explore.failures import failure_routes
from judgelib.web.explore.report import report_routes
from judgelib.web.labelling.label_list import label_list_routes
from judgelib.web.labelling.page import labelling_routes
from judgelib.web.pages import json_response, load_templates, page, wants_page

MAX_BODY_BYTES = 1 << 20
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; "
    "img-src 'self'; connect-src 'self'; form-action 'self'; base-uri 'none'; "
    "frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
}


class Login(msgspec.Struct, forbid_unknown_fields=True):
    """The body of a request to log in."""

    key: str
    annotator: Annotated[str, msgspec.Meta(max_length=80, pattern=r"\S")]


def create_app(config: Config, key: str) -> FastAPI:
    """Every route with data needs `key`, as X-API-Key or through a login."""
    app = FastAPI(openapi_url=None)  # its documentation pages load scripts from the internet
    app.state.key, app.state.config = key, config
    app.state.is_stopping = lambda: False  # whoever serves it may know better
    # Browsers share cookies between ports, so two stores on one host need two names.
    sessions = Sessions(f"judgelib_{digest(config.store)[:8]}")
    labels = SharedLabels(config)
    load_templates()
    answers, sightings = Answers(config, labels), Sightings(config, labels)
    routers = [
        alignment_routes(config, labels),
        alignment_api_routes(config),
        label_list_routes(config, labels),
        labelling_routes(config, labels),
        report_routes(Answers(config, labels)),  # its own, so that it crowds out no other page
        day_routes(answers, sightings),
        failure_routes(answers, sightings, Exports(config, sightings)),
        compare_routes(answers),
    ]
    for router in routers:
        app.include_router(router, dependencies=[Depends(require_access)])
    app.mount("/static/report", StaticFiles(packages=[("judgelib.report", "static")]))
    app.mount("/static", StaticFiles(directory=Path(__file__).with_name("static")))

    @app.get("/")
    def home() -> Response:
        return RedirectResponse("/label")

    @app.get("/login")
    def login_page(request: Request) -> Response:
        return page(request, "login")

    @app.post("/login")
    def login(request: Request, body: Body) -> Response:
        given = parse(body, Login)
        check_key(request, given.key)
        response = json_response({})
        sessions.start(request, response, " ".join(given.annotator.split()))
        return response

    @app.post("/logout", dependencies=[Depends(require_access)])
    def logout(request: Request) -> Response:
        response = json_response({})
        sessions.end(request, response)
        return response

    for kind in JudgelibError, HTTPException, RequestValidationError:
        app.add_exception_handler(kind, _explain)
    app.add_exception_handler(StillWorking, _ask_again)
    app.add_middleware(RequestBodyLimitMiddleware, MAX_BODY_BYTES)
    app.middleware("http")(sessions.attach)
    app.middleware("http")(_add_headers)
    return app


async def _add_headers(
    request: Request, answer: Callable[[Request], Awaitable[Response]]
) -> Response:
    response = await answer(request)
    for name, value in _HEADERS.items():
        response.headers.setdefault(name, value)
    is_asset = request.url.path.startswith("/static/")
    response.headers["Cache-Control"] = "no-cache" if is_asset else "no-store"
    return response


def _ask_again(request: Request, working: Exception) -> Response:
    if wants_page(request):
        return page(request, "working", 202, doing=str(working))
    return json_response({"working": str(working)}, 202)


def _explain(request: Request, error: Exception) -> Response:
    """A page for a browser, and JSON for a program."""
    if isinstance(error, HTTPException):
        status, message = error.status_code, error.detail
    elif isinstance(error, RequestValidationError):
        status, message = 400, " ".join(map(_fault_in_address, error.errors()))
    elif isinstance(error, Stopped):
        status, message = 503, str(error)
    else:
        status, message = 404 if isinstance(error, UnknownVersion) else 400, str(error)
    message = request.app.state.config.with_own_path(message)
    if not wants_page(request):
        return json_response({"error": message}, status)
    if status == 401:
        return page(request, "login", status)
    return page(request, "error", status, message=message, path=request.url.path)


def _fault_in_address(fault: dict[str, Any]) -> str:
    name = fault["loc"][-1]
    if fault["type"] == "missing":
        return f"The address lacks `{name}`."
    return f"In the address, `{name}` {fault['msg'].removeprefix('Input ')}."
