"""The labelling page, and the requests that its keys and buttons send."""

from typing import Annotated

import msgspec
from fastapi import APIRouter, Request, Response

from judgelib.config import Config
from judgelib.config.criterion import Criterion
from judgelib.labelling.session import NEW, LabellingSession, LabellingTask
from judgelib.labels.files.label_file import UNNAMED
from judgelib.web.access import Body, parse
from judgelib.web.pages import json_response, page

# The keys of the labels, in order. The letters that are left out belong to other actions.
LABEL_KEYS = "1234567890bcdefghijklmopqrtvwxyz"


class Action(msgspec.Struct, forbid_unknown_fields=True):
    """The body of a request from the labelling page."""

    criterion: str
    queue: str = NEW
    id: str = ""
    label: str = ""
    note: Annotated[str, msgspec.Meta(max_length=5000)] = ""


def labelling_routes(config: Config, session: LabellingSession) -> APIRouter:
    router = APIRouter(prefix="/label")

    def task_of(request: Request, criterion: str, queue: str) -> LabellingTask:
        return LabellingTask(request.session.get("annotator", UNNAMED), criterion, queue)

    def read(request: Request, body: bytes) -> tuple[LabellingTask, Action]:
        action = parse(body, Action)
        return task_of(request, action.criterion, action.queue), action

    @router.get("")
    def show(request: Request, criterion: str = "", queue: str = NEW, item: str = "") -> Response:
        task = task_of(request, criterion or next(iter(config.criteria)), queue)
        shown, settings = session.page(task, item), config.criteria[task.criterion]
        return page(
            request,
            "label",
            task=task,
            shown=shown,
            criteria=list(config.criteria),
            criterion=settings,
            keys=_keys(settings),
        )

    @router.post("/save")
    def save(request: Request, body: Body) -> Response:
        task, action = read(request, body)
        return json_response(
            {"agreement": session.save(task, action.id, action.label, action.note)}
        )

    @router.post("/skip")
    def skip(request: Request, body: Body) -> Response:
        task, action = read(request, body)
        session.skip(task, action.id)
        return json_response({})

    @router.post("/revisit")
    def revisit(request: Request, body: Body) -> Response:
        session.revisit_skipped(read(request, body)[0])
        return json_response({})

    @router.post("/undo")
    def undo(request: Request, body: Body) -> Response:
        return json_response({"item": session.undo(read(request, body)[0])})

    @router.post("/verdict")
    def verdict(request: Request, body: Body) -> Response:
        task, action = read(request, body)
        found = session.reveal(task, action.id)
        return json_response({"verdict": found._asdict() if found else None})

    return router


def _keys(criterion: Criterion) -> dict[str, str]:
    """A scale of digits is its own keys: pressing 1 must not give the grade 0."""
    grades = criterion.applicable
    if not all(len(label) == 1 and label.isdigit() for label in grades):
        return dict(zip(criterion.labels, LABEL_KEYS, strict=False))
    letters = filter(str.isalpha, LABEL_KEYS)
    return {x: x for x in grades} | dict(zip(criterion.not_applicable, letters, strict=False))
