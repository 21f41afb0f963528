"""The page that asks whether B is better than A."""

import re
from collections.abc import Mapping
from datetime import date, timedelta
from functools import partial
from typing import Any, Literal, NamedTuple, Self
from urllib.parse import urlencode

from fastapi import APIRouter, Depends, Request, Response

from judgelib.dates import Period
from judgelib.errors import InputError
from judgelib.questions.compare import Difference, compare
from judgelib.questions.known_values import known_values, require_few_values
from judgelib.store.metrics import published_days
from judgelib.web.explore.addresses import refuse_sql
from judgelib.web.explore.answers import Answers
from judgelib.web.pages import json_response, page

_PRESETS = {"1 day": 1, "7 days": 7, "30 days": 30, "90 days": 90}
_USUAL = "7 days"
_OPTIONS = {"--a": "A", "--b": "B", "--column": "Column", "--pair-by": "Pair by"}
_OPTION = re.compile(rf"(?:^|(?<= and ))({'|'.join(_OPTIONS)})\b")


class Form(NamedTuple):
    """As it was typed."""

    criterion: str
    first: str
    last: str
    column: str
    a: str
    b: str
    pair_by: str

    @classmethod
    def of(cls, given: Mapping[str, str]) -> Self:
        names = "criterion", "from", "to", "column", "a", "b", "pair_by"
        return cls(*(given.get(name, "").strip() for name in names))


def compare_routes(answers: Answers) -> APIRouter:
    router, config = APIRouter(dependencies=[Depends(refuse_sql)]), answers.config
    show = partial(page, advice=config.with_own_path)

    def differences(form: Form) -> list[Difference]:
        needed = {"from": form.first, "column": form.column, "a": form.a, "b": form.b}
        if lacking := [name for name, value in needed.items() if not value]:
            raise InputError(f"A comparison needs these too: {', '.join(lacking)}.")
        asked: dict[str, Any] = {name: value or None for name, value in form._asdict().items()}

        def work() -> list[Difference]:
            period = Period.of(form.first, form.last)
            require_few_values(config, period, form.criterion, [form.column])
            return compare(config, **asked)

        return answers.figures(form, work, doing="Comparing")

    @router.get("/compare")
    def form_page(request: Request, format: Literal["html", "json"] = "html") -> Response:
        form = Form.of(request.query_params)
        if format == "json":
            return json_response(differences(form))
        presets = _presets(published_days(answers.store))
        given = dict(request.query_params)
        if presets and not (form.first or form.last):
            given |= {"from": str(presets[_USUAL].first), "to": str(presets[_USUAL].last)}
        return show(
            request,
            "compare",
            form=Form.of(given),
            query=urlencode(given) if form.a or form.b else "",
            presets=presets,
            criteria=config.criteria,
        )

    @router.get("/compare/answer")
    def answer(request: Request) -> Response:
        try:
            found = differences(Form.of(request.query_params))
        except InputError as error:
            raise InputError(_OPTION.sub(lambda option: _OPTIONS[option[1]], str(error))) from None
        level = config.statistics.confidence
        return show(request, "compare_answer", found=found, criteria=config.criteria, level=level)

    @router.get("/compare/choices")
    def choices(request: Request) -> Response:
        form = Form.of(request.query_params)
        period = Period.of(form.first, form.last)
        work = partial(known_values, config, period, form.criterion)
        question = "choices", period, form.criterion
        return json_response(answers.figures(question, work, doing="Reading the logs"))

    return router


def _presets(days: list[date]) -> dict[str, Period]:
    """They end on the newest published day."""
    sizes = _PRESETS.items() if days else ()
    return {name: Period(days[0] - timedelta(size - 1), days[0]) for name, size in sizes}
