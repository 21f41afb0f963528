"""`labels sample --column`: a draw that is aimed at the two sides of a comparison."""

from collections.abc import Iterator
from datetime import date
from functools import cache
from pathlib import Path

import polars as pl

from judgelib.config import Config
from judgelib.dates import Period
from judgelib.labelling.drawing.sampling import AuditSheet, draw_period, draw_sheet
from judgelib.labelling.drawing.verdict_pool import Aim
from judgelib.labels.files.label_file import sole_criterion
from judgelib.questions.judged_day import JudgedDay, logs_of
from judgelib.questions.query import Query
from judgelib.questions.sides import find_sides
from judgelib.questions.slices import Slicing
from judgelib.store.formats import digest


def sample_comparison(
    config: Config,
    first: date | str | None = None,
    last: date | str | None = None,
    path: str | Path | None = None,
    *,
    column: str,
    a: object,
    b: object,
    where: str | None = None,
    criterion: str | None = None,
    size: int = 100,
    overwrite: bool = False,
) -> AuditSheet:
    """Draw rows to label for `compare`: 45% from each side, and 10% from the other traffic.

    Every row has a known chance, so these labels count for every other figure too.
    """
    name = sole_criterion(config, criterion)
    period = draw_period(config, name, first, last)
    query = Query(config, name, Slicing([[column]], where))
    sides = find_sides(query, query.basis(period), period, a, b)
    logs = cache(lambda: logs_of(query.config, query.days(period)))

    def rows(day: date) -> Iterator[pl.DataFrame]:
        [counted] = query.days(Period.of(day))
        for part in JudgedDay(query.config, counted, logs()).rows(["model"]):
            yield part.with_columns(sides.of_row(query.config))

    aim = Aim(digest([column, sorted(sides.values), where]), rows)
    return draw_sheet(config, name, period, path, size, "test", overwrite=overwrite, aim=aim)
