"""The page of a day, with what explains its change, and `why` and `rate` as JSON."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import date as Day
from functools import partial
from typing import Annotated, Literal

from fastapi import APIRouter, Depends, Request, Response
from fastapi import Query as Parameter

from judgelib.dates import Period, Unit, parse_day
from judgelib.labelling.drawing.sightings import Sightings
from judgelib.labels.records import Item
from judgelib.questions.known_values import require_few_values
from judgelib.questions.query import Query
from judgelib.questions.rate import Rate, rate
from judgelib.questions.slices import Slicing
from judgelib.questions.themes import Theme
from judgelib.questions.unanswered import Unanswered
from judgelib.questions.why import Why, why, without_themes
from judgelib.report.day_rows import measure_of
from judgelib.report.published import PublishedFiles, ReadCache
from judgelib.web.access import annotator_of
from judgelib.web.explore.addresses import Repeated, day_in_url, refuse_sql
from judgelib.web.explore.answers import Answers
from judgelib.web.explore.day_figures import day_alerts, day_figures, days_beside
from judgelib.web.pages import json_response, page


def day_routes(answers: Answers, sightings: Sightings) -> APIRouter:
    router, config = APIRouter(dependencies=[Depends(refuse_sql)]), answers.config
    show, cache = partial(page, advice=config.with_own_path), ReadCache()

    def to_show(
        request: Request, name: str, day: Day, themes: Sequence[Theme]
    ) -> tuple[list[Theme], int]:
        """Less the examples that must stay blind, and how many those are."""
        rows = [Item(example.id, {}, day) for theme in themes for example in theme.examples]
        is_withheld = zip(rows, sightings.withheld(rows, name), strict=True)
        hidden = {row.id for row, is_hidden in is_withheld if is_hidden}
        viewer = annotator_of(request)
        sightings.record(viewer, (row for row in rows if row.id not in hidden), name)
        left = [replace(t, examples=[e for e in t.examples if e.id not in hidden]) for t in themes]
        return left, len(hidden)

    @router.get("/day")
    def day(request: Request, criterion: str = "", date: str = "") -> Response:
        here = day_in_url(config, criterion, date)
        figures = day_figures(config, here.criterion, here.day)
        before, after = days_beside(answers.store, here.criterion, here.day)
        values = {"here": here, "criteria": config.criteria, "before": before, "after": after}
        return show(request, "day", 200 if figures else 404, figures=figures, **values)

    @router.get("/day/alerts")
    def alerts(request: Request, criterion: str = "", date: str = "") -> Response:
        here, published = day_in_url(config, criterion, date), PublishedFiles(answers.store, cache)
        work = partial(day_alerts, config, published, here.criterion, here.day)
        found = answers.of(("alerts", here, published.state), work, doing="Checking the alerts")
        return show(request, "day_alerts", alerts=found)

    @router.get("/day/causes")
    def causes(request: Request, criterion: str = "", date: str = "") -> Response:
        here = day_in_url(config, criterion, date)

        def search() -> Why:
            try:
                return without_themes(Query(config, here.criterion, Slicing()), here.day)
            except Unanswered as error:
                return Why(here.criterion, here.day, error.status, notes=[str(error)])

        found = answers.figures(("causes", here), search, doing="Searching the logs")
        what = measure_of(config.criteria[here.criterion])
        return show(request, "day_causes", here=here, why=found, what=what)

    @router.get("/day/themes")
    def themes(request: Request, criterion: str = "", date: str = "") -> Response:
        here = day_in_url(config, criterion, date)
        found = answers.themes(here.criterion, here.day).found
        found = [
            replace(own, examples=[e for e in own.examples if e.reasoning != own.name][:1])
            for own in found
        ]
        shown, withheld = to_show(request, here.criterion, here.day, found)
        own = config.criteria[here.criterion]
        return show(
            request, "day_themes", here=here, criterion=own, themes=shown, withheld=withheld
        )

    @router.get("/why")
    def why_as_json(
        request: Request, date: str, criterion: str = "", format: Literal["json"] = "json"
    ) -> Response:
        work = partial(why, config, day := parse_day(date), criterion=criterion)
        shown = []
        for own in answers.figures(("why", day, criterion), work, doing="Searching the logs"):
            themes, withheld = to_show(request, own.criterion, day, own.themes)
            notes = [f"Examples that wait for a blind label are left out: {withheld}."]
            shown.append(replace(own, themes=themes, notes=own.notes + notes * bool(withheld)))
        return json_response(shown)

    @router.get("/rate")
    def rate_as_json(
        first: Annotated[str, Parameter(alias="from")],
        by: Repeated,
        to: str = "",
        per: Unit | None = None,
        criterion: str = "",
        format: Literal["json"] = "json",
    ) -> Response:
        days, columns = Period.of(first, to), [name for own in by for name in own.split(",")]

        def work() -> list[Rate]:
            require_few_values(config, days, criterion, columns)
            return rate(config, days.first, days.last, per=per, by=columns, criterion=criterion)

        question = "rate", days, per, tuple(columns), criterion
        return json_response(answers.figures(question, work, doing="Counting"))

    return router
