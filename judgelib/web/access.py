"""Who may ask: a program with the admin key, or a browser that logged in with it."""

import hashlib
import os
import secrets
import time
from collections.abc import Awaitable, Callable
from typing import Annotated

import msgspec
from fastapi import Depends, HTTPException, Request, Response

from judgelib.errors import InputError
from judgelib.labels.files.label_file import UNNAMED

KEY_VARIABLE = "JUDGELIB_ADMIN_KEY"
SESSION_SECONDS = 24 * 3600


def admin_key() -> tuple[str, bool]:
    """The key, and whether it had to be generated."""
    key = os.environ.get(KEY_VARIABLE, "").strip()
    return key or secrets.token_urlsafe(24), not key


class Sessions:
    """The logins, kept in memory, so that none outlives its logout or this server.

    The cookie is only a random name for one.
    """

    def __init__(self, cookie: str) -> None:
        self._cookie = cookie
        self._open: dict[str, tuple[float, dict[str, str]]] = {}  # each one's end, and its values

    async def attach(
        self, request: Request, answer: Callable[[Request], Awaitable[Response]]
    ) -> Response:
        """Middleware that sets `request.session`, which is empty without a live login."""
        end, values = self._open.get(self._name(request), (0, {}))
        request.scope["session"] = values if time.time() < end else {}
        return await answer(request)

    def start(self, request: Request, response: Response, annotator: str) -> None:
        self._open.pop(self._name(request), None)
        name, csrf = secrets.token_urlsafe(32), secrets.token_urlsafe(24)
        self._open[name] = time.time() + SESSION_SECONDS, {"annotator": annotator, "csrf": csrf}
        # The browser says whether it used TLS, so this holds however a proxy is set up.
        is_tls = request.headers.get("origin", "").startswith("https:")
        # Lax, so that a link from a chat opens logged in. The token guards every change.
        response.set_cookie(
            self._cookie, name, SESSION_SECONDS, secure=is_tls, httponly=True, samesite="lax"
        )

    def end(self, request: Request, response: Response) -> None:
        self._open.pop(self._name(request), None)
        response.delete_cookie(self._cookie)

    def _name(self, request: Request) -> str:
        return request.cookies.get(self._cookie, "")


def is_same(given: str, expected: str) -> bool:
    """Compares hashes, so that the time taken tells nothing, not even the length."""
    return secrets.compare_digest(*(hashlib.sha256(s.encode()).digest() for s in (given, expected)))


async def require_access(request: Request) -> None:
    if (key := request.headers.get("x-api-key")) is not None:
        check_key(request, key)
        return
    if "csrf" not in request.session:
        raise HTTPException(401, "Send the admin key as X-API-Key, or log in at /login.")
    # Browsers may attach the cookie to other sites' requests, but only our pages know the token.
    token = request.headers.get("x-csrf-token", "")
    if request.method != "GET" and not is_same(token, request.session["csrf"]):
        raise HTTPException(403, "This page is out of date. Reload it.")


def annotator_of(request: Request) -> str:
    """A program has no name, so what it is shown counts as shown to everyone."""
    return str(request.session.get("annotator", UNNAMED))


def check_key(request: Request, given: str) -> None:
    if not is_same(given.strip(), request.app.state.key):
        raise HTTPException(401, "That is not the admin key.")


async def _read_body(request: Request) -> bytes:
    return await request.body()


Body = Annotated[bytes, Depends(_read_body)]


def parse[T](body: bytes, kind: type[T]) -> T:
    """JSON whatever the content type, since `curl -d` names another. No body is `{}`."""
    try:
        return msgspec.json.decode(body.strip() or b"{}", type=kind)
    except (ValueError, RecursionError) as error:
        raise InputError(f"The request body is not as expected: {error}.") from None
