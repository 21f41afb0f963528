"""The report as a page of the site. It never waits for its slow parts, which it fetches."""

from collections.abc import Callable, Hashable
from datetime import date, timedelta
from functools import lru_cache, partial

from fastapi import APIRouter, Request, Response
from fastapi.responses import HTMLResponse

from judgelib.dates import UNITS, Period, Unit, parse_day
from judgelib.errors import InputError
from judgelib.report import deferred_sections
from judgelib.report.links import FailureLinks, command_line
from judgelib.report.page import report_body
from judgelib.report.published import PublishedFiles, ReadCache
from judgelib.report.trend import NothingPublished
from judgelib.web.background import Background
from judgelib.web.explore.answers import Answers
from judgelib.web.pages import page, wants_page

_PRESETS = {"7 days": 7, "30 days": 30, "90 days": 90, "Year": 365}
_PROGRAMS_WAIT = 3600  # seconds, since they do not know to ask again


def report_routes(answers: Answers) -> APIRouter:
    config, store = answers.config, answers.store
    router, cache = APIRouter(), ReadCache()

    @lru_cache(maxsize=1)
    def bodies(_state: int) -> Background:
        """A year's body is large, so none is kept once its figures may have changed."""
        return Background()

    @router.get("/report")
    def report(request: Request, first: str = "", last: str = "", per: Unit = "day") -> Response:
        published, is_person = PublishedFiles(store, cache), wants_page(request)
        start = end = body = problem = None
        try:
            start, end = (parse_day(day) if day else None for day in (first, last))
            body = bodies(published.state).answer(
                (start, end, per),
                partial(report_body, config, published, start, end, per=per),
                doing="Reading the published days",
                patience=2 if is_person and "x-api-key" not in request.headers else _PROGRAMS_WAIT,
            )
        except InputError as error:  # A person keeps the period picker.
            if not is_person:
                raise
            problem = None if isinstance(error, NothingPublished) else str(error)
        days = list(published.files.values())
        return page(
            request,
            "report",
            400 if problem else 200,
            problem=problem,
            command=partial(command_line, config),
            body=body,
            days=days,
            first=start or (body and body.period.first),
            last=end or (body and body.period.last),
            per=per,
            units=UNITS,
            presets=_presets(days[-1], start, end) if days else [],
            timezone=config.logs.timezone,
        )

    def part(work: Callable[..., str], criterion: str, *asked: Hashable, doing: str) -> Response:
        config.criterion(criterion)
        answer = partial(work, FailureLinks(config, criterion), *asked)
        return HTMLResponse(answers.figures((work, criterion, asked), answer, doing=doing))

    @router.get("/report/period")
    def period(criterion: str, first: str, last: str, per: Unit | None = None) -> Response:
        days = Period.of(first, last)
        if per:
            doing = f"Counting each {per}"
            return part(deferred_sections.rates_per, criterion, days, per, doing=doing)
        return part(deferred_sections.period_rate, criterion, days, doing="Counting the period")

    @router.get("/report/causes")
    def causes(criterion: str, date: str) -> Response:
        config.criterion(criterion)
        asked = (day := parse_day(date)), answers.themes(criterion, day)
        return part(deferred_sections.explanation, criterion, *asked, doing="Looking for causes")

    return router


def _presets(newest: date, first: date | None, last: date | None) -> list[tuple[str, date, bool]]:
    """Each one's name and first day, and whether it is the period shown."""
    starts = {name: newest - timedelta(days - 1) for name, days in _PRESETS.items()}
    first = first or starts["Year"]
    return [(name, day, day == first and last in (None, newest)) for name, day in starts.items()]
