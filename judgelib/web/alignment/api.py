"""The routes that start, follow and cancel a run of the judge on the dev split."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from fastapi import APIRouter, Request, Response
from fastapi.concurrency import run_in_threadpool

from judgelib.alignment.align import Aligner, RunRequest
from judgelib.config import Config
from judgelib.web.access import Body, annotator_of, parse
from judgelib.web.alignment.runs import Busy, Runs
from judgelib.web.pages import json_response

_POLL_SECONDS = 0.05


def alignment_api_routes(config: Config) -> APIRouter:
    runs = Runs(config)

    @asynccontextmanager
    async def lifespan(_: object) -> AsyncIterator[None]:
        yield
        await run_in_threadpool(runs.close)

    router = APIRouter(prefix="/admin/api/judge-alignment", lifespan=lifespan)

    @router.post("/run")
    async def run_and_wait(request: Request, body: Body) -> Response:
        """It holds no thread while it waits, and the run outlives a caller who is cut off."""
        aligner = await run_in_threadpool(Aligner, config, parse(body, RunRequest))
        run = None
        while run is None or run.state == "running":
            if request.app.state.is_stopping():
                await run_in_threadpool(runs.close)
            with suppress(Busy):
                run = run or runs.start(aligner, annotator_of(request))
            await asyncio.sleep(_POLL_SECONDS)
        return json_response(run.result())

    @router.post("/runs")
    def start(request: Request, body: Body) -> Response:
        aligner = Aligner(config, parse(body, RunRequest))
        run = runs.start(aligner, annotator_of(request))
        return json_response(run.status(), 202)

    @router.get("/runs")
    def every(limit: int | None = None) -> Response:
        return json_response([run.status() for run in runs.all()[:limit]])

    @router.get("/runs/{id_}")
    def follow(id_: str) -> Response:
        return json_response(runs.find(id_).status())

    @router.post("/runs/{id_}/cancel")
    def cancel(id_: str) -> Response:
        (run := runs.find(id_)).control.cancel()
        return json_response(run.status())

    return router
