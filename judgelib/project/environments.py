"""Keeping tests and staging out of production's rate."""

import re
from typing import NamedTuple

from judgelib.project.flat_rows import FlatRows, in_sql

_HOLDER = r"((trace|extra|metadata|langfuse|(span|resource)?attributes|resource)\.)*"
ENVIRONMENT = rf"{_HOLDER}(deployment\.?)?(environment|env)(\.?name)?"
_PRODUCTION = re.compile(r"(prod|production|prd|live)([-_ .].*)?", re.IGNORECASE)


class Environments(NamedTuple):
    """The column that tells them apart, and SQL for production if it is one among several."""

    column: str
    names: list[str]
    production: str | None
    is_on_every_row: bool


def find_environments(found: FlatRows, trace: str, fallback: str | None) -> Environments | None:
    if not (column := found.find(ENVIRONMENT) or fallback):
        return None
    names, named = found.distinct(column), found.values[column]
    live = ["'{}'".format(name.replace("'", "''")) for name in filter(_PRODUCTION.fullmatch, names)]
    # A trace that names no environment may be production's, which a filter would leave out.
    are_named = all(any(n in named for n in rows) for rows in found.grouped_by(trace))
    test = f"= {live[0]}" if len(live) == 1 else f"IN ({', '.join(live)})"
    production = f"{in_sql(column)} {test}" if are_named and 0 < len(live) < len(names) else None
    return Environments(column, names, production, len(named) == len(found.rows))
