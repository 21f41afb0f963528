"""The labelling page, and the requests that its keys and buttons send."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Annotated, Any

import msgspec
from fastapi import APIRouter, Request, Response
from fastapi.concurrency import run_in_threadpool

from judgelib.alignment.configured import has_file_changed
from judgelib.config import Config
from judgelib.labelling.entries import LONGEST_NOTE
from judgelib.labelling.page.figures import FigureKeeper
from judgelib.labelling.page.queues import DRAWN, NEW
from judgelib.labelling.page.screens import LabellingTask
from judgelib.labelling.page.session import LabellingSession
from judgelib.labels.shared import SharedLabels
from judgelib.web.access import Body, annotator_of, parse
from judgelib.web.labelling.keys import keys_of
from judgelib.web.pages import json_response, page


class Action(msgspec.Struct, forbid_unknown_fields=True):
    """The body of a request from the labelling page."""

    queue: str = NEW
    tab: Annotated[str, msgspec.Meta(max_length=40)] = ""
    id: str = ""  # the trace's key
    criterion: str = ""
    label: str = ""
    note: Annotated[str, msgspec.Meta(max_length=LONGEST_NOTE)] = ""
    stay: bool = False  # on this trace, which has more criteria to label


def labelling_routes(config: Config, labels: SharedLabels) -> APIRouter:
    session = LabellingSession(config, labels)
    screens, keeper = session.screens, FigureKeeper(config, labels, session.stream)
    keys = {name: keys_of(criterion) for name, criterion in config.criteria.items()}
    file = config.file.path.name if config.file else "CONFIG"
    common: dict[str, Any] = {
        "criteria": config.criteria,
        "keys": keys,
        "file": file,
        "longest_note": LONGEST_NOTE,
    }

    @asynccontextmanager
    async def lifespan(_: object) -> AsyncIterator[None]:
        yield
        await run_in_threadpool(session.inline.close)

    router = APIRouter(prefix="/label", lifespan=lifespan)

    def read(request: Request, body: bytes) -> tuple[LabellingTask, Action]:
        action = parse(body, Action)
        return LabellingTask(annotator_of(request), action.queue, action.tab), action

    def parts(
        request: Request, task: LabellingTask, key: str | None, **news: Any
    ) -> dict[str, Any]:
        """What to put in the page: any news, and a screen unless the key is None."""
        screen = None if key is None else screens.next(task, key)
        values = common | {"task": task, "key": key, "screen": screen, "news": news}
        return {"html": _html(request, "label_update", **values)}

    @router.get("")
    def show(request: Request, queue: str = "", item: str = "") -> Response:
        annotator = annotator_of(request)
        why = None if queue else screens.why_none_drawn(annotator)
        task = LabellingTask(annotator, queue or (NEW if why else DRAWN))
        screen = screens.next(task, item)
        return page(request, "label", task=task, key=item, screen=screen, why=why, **common)

    @router.post("/next")
    def next_(request: Request, body: Body) -> Response:
        task, action = read(request, body)
        return json_response(parts(request, task, action.id))

    @router.post("/save")
    def save(request: Request, body: Body) -> Response:
        task, action = read(request, body)
        saved = session.save(task, action.id, action.criterion, action.label, action.note)
        return json_response(parts(request, task, None if action.stay else "", saved=saved))

    @router.post("/skip")
    def skip(request: Request, body: Body) -> Response:
        task, action = read(request, body)
        return json_response(parts(request, task, "", skipped=session.skip(task, action.id)))

    @router.post("/revisit")
    def revisit(request: Request, body: Body) -> Response:
        task, _ = read(request, body)
        session.revisit_skipped(task)
        return json_response(parts(request, task, ""))

    @router.post("/undo")
    def undo(request: Request, body: Body) -> Response:
        task, _ = read(request, body)
        if not (undone := session.undo(task)):
            return json_response(parts(request, task, None, undone=None))
        answer = parts(request, task, undone.key, undone=undone)
        if (vote := undone.vote) and not undone.is_late:
            answer["undone"] = {"id": undone.key, "criterion": vote.criterion, "note": vote.note}
        return json_response(answer)

    @router.post("/hold")
    def hold(request: Request, body: Body) -> Response:
        task, action = read(request, body)
        lost = screens.hold(task, action.id)
        return json_response(parts(request, task, "", lost=lost) if lost else {})

    @router.post("/leave")
    def leave(request: Request, body: Body) -> Response:
        screens.leave(read(request, body)[0])
        return json_response({})

    @router.post("/verdict")
    def verdict(request: Request, body: Body) -> Response:
        task, action = read(request, body)
        found = session.reveal(task, action.id, action.criterion)
        return json_response({"verdict": found._asdict() if found else None})

    @router.post("/figures")
    def show_figures(request: Request, body: Body) -> Response:
        task, _ = read(request, body)
        if task.queue == DRAWN:
            screens.top_up(task)
        figures = (keeper.drawn if task.queue == DRAWN else keeper.plain)(task.annotator)
        html = _html(request, "label_figures", task=task, figures=figures, **common)
        changed = has_file_changed(config)
        return json_response({"html": html, "working": figures.is_working, "changed": changed})

    return router


def _html(request: Request, name: str, **values: Any) -> str:
    return bytes(page(request, name, **values).body).decode()
