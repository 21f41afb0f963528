"""What `init` guessed."""

import json
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from datetime import date
from typing import Any, NoReturn

import polars as pl
import pyarrow as pa

from judgelib.config.logs import OVERALL, Logs
from judgelib.errors import InputError
from judgelib.judge.spans.span import plain_name
from judgelib.judge.spans.trace import trace_turns
from judgelib.judge.transcript import read_turns
from judgelib.logs.fields import json_column
from judgelib.logs.index import as_names, series
from judgelib.logs.specimen import specimen
from judgelib.logs.times import local_times
from judgelib.logs.traces import ROWS
from judgelib.logs.values import UNCONVERTIBLE, plain_cells
from judgelib.project.environments import ENVIRONMENT, find_environments
from judgelib.project.flat_rows import FlatRows
from judgelib.project.layouts import Layout, may_hold_traces, recognise
from judgelib.project.trace_columns import is_speech, is_verdict, trace_columns

MOST_SEGMENTS, MOST_VALUES = 3, 20


@dataclass(frozen=True)
class Proposal:
    """The columns that `init` guessed for each role."""

    id: str
    time: str
    segments: list[str]
    cluster: str | None
    text: list[str]
    json_text: list[str]  # those of `text` whose text is quoted as JSON
    latest_day: date | None
    source: str | None = None  # what was recognised, if several rows make a trace
    group: dict[str, Any] | None = None  # this and the next three are the keys under `logs`
    version: str | None = None
    where: str | None = None
    derive: dict[str, str] = field(default_factory=dict)
    environments: list[str] = field(default_factory=list)


