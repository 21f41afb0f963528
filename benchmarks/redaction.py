"""Redaction alone, on one core, over generated traces."""

import time
import timeit
import uuid
from collections.abc import Callable
from functools import partial

import polars as pl

from benchmarks.harness import generate, show
from judgelib.redaction.redactor import Found, redactor_for

ROWS = 20_000
KINDS = ("card", "email", "phone", "secret")
_NUMBER, _TEXT = pl.int_range(pl.len()), pl.col("text")
_ADDRESS = pl.format("{} user{}@example.com", _TEXT, _NUMBER)
_PRIVATE = pl.format("{} 415-555-2671, 4111 1111 1111 1111, password=hunter2", _ADDRESS)
_SOME = pl.when(_NUMBER % 10 == 0).then(_ADDRESS).otherwise(_TEXT)
_CHAT = pl.concat_list(
    pl.struct(role=pl.lit(role), content=_SOME.str.slice(-350 * (n + 1), 349) + '\n"')
    for n, role in enumerate(["user", "assistant"] * 2)
)
TRACES = {
    "nothing to find": _TEXT,
    "an address in one row of ten": _SOME,
    "an address in every row": _ADDRESS,
    "all four kinds in every row": _PRIVATE,
    "nested chat": _CHAT,
    "chat as JSON text": pl.struct(messages=_CHAT).struct.json_encode(),
}


def redaction() -> None:
    """All four kinds and one pattern, and a pattern that backtracking engines cannot finish."""
    redactor, rows = redactor_for((*KINDS, r"pattern:ACC-\d+")), generate(ROWS)
    for name, text in TRACES.items():
        column = rows.select(text=text).to_arrow()["text"]
        seconds = _seconds(partial(redactor.column, column, Found()))
        show(f"Redaction, {name}", f"{column.nbytes / 1e6 / seconds:,.0f} MB a second")
    ids = pl.Series([str(uuid.UUID(int=n * 3**66)) for n in range(1_000_000)])
    show("Redaction, a million ids", f"{_seconds(partial(redactor.names, ids)):.2f} s")
    hard = redactor_for(("pattern:(a+)+b",))
    texts = (f"{'a' * size} {'a' * size}b" for size in (10**6, 10**7))
    times = (_seconds(partial(hard.value, text, Found())) for text in texts)
    show("Redaction, `(a+)+b` on 2 MB and 20 MB", " and ".join(f"{t:.2f} s" for t in times))


def _seconds(work: Callable[[], object]) -> float:
    """CPU time of the best of three, once the patterns are warm."""
    return min(timeit.repeat(work, timer=time.process_time, number=1, repeat=3))
