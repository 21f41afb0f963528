"""Rendering pages. Every value is escaped, and none is ever compiled as a template."""

from typing import Any

import msgspec
from fastapi import Request, Response
from fastapi.responses import HTMLResponse

from judgelib.report.markup import html_templates
from judgelib.web.trace.markup import shown_parts, visible

_TEMPLATES = html_templates("judgelib.web")
_TEMPLATES.filters["figure"] = lambda value: "n/a" if value is None else f"{value:.2f}"
_TEMPLATES.filters |= {"shown_parts": shown_parts, "visible": visible, "commas": "{:,}".format}


def load_templates() -> None:
    """Compile them now, rather than while someone waits for a first page."""
    for name in _TEMPLATES.list_templates():
        _TEMPLATES.get_template(name)


def page(request: Request, name: str, status: int = 200, **values: Any) -> HTMLResponse:
    session = {key: request.session.get(key, "") for key in ("annotator", "csrf")}
    html = _TEMPLATES.get_template(f"{name}.html").render(page=name, **session, **values)
    # JSON inside a trace can spell half a character, which UTF-8 cannot hold.
    return HTMLResponse(html.encode(errors="replace"), status)


def wants_page(request: Request) -> bool:
    return request.method == "GET" and "text/html" in request.headers.get("accept", "")


def json_response(value: Any, status: int = 200) -> Response:
    return Response(msgspec.json.encode(value), status, media_type="application/json")
