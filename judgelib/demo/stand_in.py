"""A stand-in for a judge model: a few rules behind the OpenAI protocol, on loopback.

It sees only the prompt. It compares digits, so it fails "two weeks" for 14 days and passes
"14 hours", unless the rubric tells it to mind words or units.
"""

import json
import re
import socket
from collections.abc import Iterator
from contextlib import contextmanager

import uvicorn
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import JSONResponse
from starlette.routing import Route

from judgelib.web.server import in_background

MODEL = "stand-in-judge"
_WEEKS = {"a week": "7 days", "two weeks": "14 days", "three weeks": "21 days"}


def judge(instructions: str, trace: str) -> tuple[str, str, float]:
    """Reasoning, label and confidence."""
    rubric = instructions.partition("# Rubric")[2].partition("\n# ")[0].lower()
    policy, _, answer = trace.partition("Policy:")[2].partition("Answer:")
    if "words" in rubric:
        answer = re.sub("|".join(_WEEKS), lambda found: _WEEKS[found[0]], answer)
    figure = r"\d+ \w+" if "unit" in rubric else r"\d+"
    promised, stated = re.search(figure, policy), re.search(figure, answer)
    if promised is None or stated is None:
        return "The answer gives no figure that can be checked against the policy.", "fail", 0.7
    if stated[0] != promised[0]:
        return f"The policy says {promised[0]}, but the answer says {stated[0]}.", "fail", 0.95
    return f"The answer says {stated[0]}, as the policy does.", "pass", 0.9


async def _complete(request: Request) -> JSONResponse:
    system, user = (message["content"] for message in (await request.json())["messages"])
    reply = dict(zip(("reasoning", "label", "confidence"), judge(system, user), strict=True))
    content = json.dumps(reply)
    choice = {"message": {"role": "assistant", "content": content}, "finish_reason": "stop"}
    usage = {"prompt_tokens": len(system + user) // 4, "completion_tokens": len(content) // 4}
    return JSONResponse({"model": MODEL, "choices": [choice], "usage": usage})


@contextmanager
def serve_stand_in(port: int = 0) -> Iterator[str]:
    """Serve in a thread, and give the base URL. Raises OSError if the port is taken."""
    app = Starlette(routes=[Route("/v1/chat/completions", _complete, methods=["POST"])])
    server = uvicorn.Server(uvicorn.Config(app, log_config=None, access_log=False, lifespan="off"))
    with socket.create_server(("127.0.0.1", port), backlog=1024) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/v1"
        with in_background(server, listener):
            yield url
