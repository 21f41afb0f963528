"""The pages of a day's failures, and their export."""

import math
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from functools import partial
from typing import Annotated, Literal, NamedTuple

from fastapi import APIRouter, Depends, HTTPException, Request, Response
from fastapi import Query as Parameter
from starlette.background import BackgroundTask

from judgelib.dates import Period
from judgelib.errors import InputError, JudgelibError
from judgelib.labelling.drawing.sightings import Sightings
from judgelib.labelling.layout.trace import Part, lay_out
from judgelib.labels.items import ItemView
from judgelib.labels.records import Item
from judgelib.questions.failures.failure_list import FailureList, ListedFailure
from judgelib.questions.failures.selection import SelectedRows, Selection
from judgelib.questions.logged_rows import under_todays_rules
from judgelib.questions.query import Query
from judgelib.questions.slices import Slicing
from judgelib.questions.themes import no_such_theme
from judgelib.report.links import DayAddress
from judgelib.threads import StillWorking, in_thread
from judgelib.web.access import annotator_of
from judgelib.web.explore.addresses import day_in_url, refuse_sql, selection_in_url
from judgelib.web.explore.answers import Answers
from judgelib.web.explore.exports import Exports
from judgelib.web.pages import json_response, page

PAGE_ROWS = 20
_WARMED_ROWS = range(100_000, 5_000_000)  # fewer need no head start, and more would take too long


class Shown(NamedTuple):
    """A failure with its trace laid out, or with why it has none."""

    failure: ListedFailure
    parts: list[Part]
    text: str = ""
    problem: str = ""


class _Pages:
    """Those of one selection, as the store and the logs are now."""

    def __init__(self, answers: Answers, here: DayAddress) -> None:
        self._answers, config, theme = answers, answers.config, here.selection.theme
        self._query = Query(config, here.criterion, Slicing())
        [self.counted] = self._query.days(Period.of(here.day))
        themes = answers.themes(here.criterion, here.day) if theme else None
        if themes and theme and theme not in themes:
            raise no_such_theme(here.day, theme)
        self.theme = themes.named(theme) if themes and theme else None
        selected = SelectedRows(config, self.counted, here.selection)
        self.key = here, self.counted.name, frozenset(f.file.version for f in selected.fragments)
        self._make_list = partial(FailureList, selected, themes)

    def listed(self) -> FailureList:
        return self._answers.of(self.key, self._make_list, doing="Finding the failures")

    def read(self, listed: FailureList, number: int) -> list[Shown]:
        def work() -> list[Shown]:
            config, judge = self._answers.config, self._query.judge(self.counted.version)
            view = ItemView(config, self._query.name, under_todays_rules(config, judge))
            rows = listed.read((number - 1) * PAGE_ROWS, PAGE_ROWS, judge)
            return [_laid_out(view, row) for row in rows]

        return self._answers.of((self.key, number), work, doing="Reading the traces")

    def read_ahead(self, listed: FailureList, number: int) -> None:
        with suppress(StillWorking, JudgelibError, HTTPException):
            self.read(listed, number)


def failure_routes(answers: Answers, sightings: Sightings, exports: Exports) -> APIRouter:
    @asynccontextmanager
    async def lifespan(_: object) -> AsyncIterator[None]:
        in_thread(partial(_warm_up, answers))
        yield

    router = APIRouter(dependencies=[Depends(refuse_sql)], lifespan=lifespan)
    config = answers.config

    def address(
        selection: Annotated[Selection, Depends(selection_in_url)],
        criterion: str = "",
        date: str = "",
    ) -> DayAddress:
        return replace(day_in_url(config, criterion, date), selection=selection)

    @router.get("/failures")
    def failures(
        request: Request,
        here: Annotated[DayAddress, Depends(address)],
        number: Annotated[int, Parameter(alias="page", ge=1, le=10**6)] = 1,
    ) -> Response:
        name = here.criterion
        show = partial(page, request, "failures", here=here, criterion=config.criteria[name])
        try:
            pages = _Pages(answers, here)
            rows = pages.read(listed := pages.listed(), number)
        except InputError as error:
            return show(400, problem=config.with_own_path(str(error)), theme=None)
        items = [row.failure.item or Item(row.failure.id, {}, here.day) for row in rows]
        shown = [n for n, is_hidden in enumerate(sightings.withheld(items, name)) if not is_hidden]
        sightings.record(annotator_of(request), (items[n] for n in shown), name)
        size = listed.size
        has_next = listed.has_more(number * PAGE_ROWS)
        response = show(
            problem="",
            command=here.command(config),
            rows=[rows[n] for n in shown],
            withheld=len(rows) - len(shown),
            size=size,
            number=number,
            pages=max(1, math.ceil(size.listed / PAGE_ROWS)),
            has_next=has_next,
            theme=pages.theme,
            counted=pages.counted,
            notes=listed.notes(),
        )
        if has_next:
            response.background = BackgroundTask(pages.read_ahead, listed, number + 1)
        return response

    @router.post("/failures/export")
    def start_export(
        here: Annotated[DayAddress, Depends(address)],
        format: Literal["csv", "jsonl", "parquet"] = "csv",
    ) -> Response:
        state = _Pages(answers, replace(here, selection=replace(here.selection, theme=None))).key
        return json_response({"url": f"/failures/export/{exports.start(here, format, state)}"})

    @router.get("/failures/export/{name}")
    def export(name: str) -> Response:
        return json_response(exports.summary(name) | {"url": f"/failures/export/{name}/file"})

    @router.get("/failures/export/{name}/file")
    def download(request: Request, name: str) -> Response:
        return exports.download(name, annotator_of(request))

    return router


def _warm_up(answers: Answers) -> None:
    """Begin the newest day's first page and its themes, which loads the slow libraries too."""
    here = day_in_url(answers.config, "", "")  # Whoever asks for the page is told of any error.
    pages = _Pages(answers, here)
    if pages.counted.counts[0].n_judged in _WARMED_ROWS:
        with suppress(StillWorking):
            pages.read(pages.listed(), 1)
        answers.themes(here.criterion, here.day)


def _laid_out(view: ItemView, row: ListedFailure) -> Shown:
    if not row.item:
        return Shown(row, [], problem="The logs no longer have this trace.")
    try:
        return Shown(row, lay_out(view, row.item), view.text(row.item) or "")
    except InputError:
        return Shown(row, [], problem="The judge's template no longer fits this row of the logs.")
