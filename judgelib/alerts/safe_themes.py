"""Themes that may be shown where traces may not.

A theme is named by a sentence of the judge's reasoning, which may repeat a trace with no quotation
marks. So a word stays only if it is a common one, is in the config, or is seen to be the judge's.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple
from unicodedata import normalize

import polars as pl

from judgelib.errors import InputError
from judgelib.judge.prompt import Judge
from judgelib.logs.traces import PLACE_IN_LOGS
from judgelib.questions.failed_rows import VERDICT, draw, is_failure, with_safe_reasoning
from judgelib.questions.judged_day import JudgedDay
from judgelib.questions.logged_rows import LoggedRows
from judgelib.questions.query import Query
from judgelib.questions.themes import SAMPLE, Themes, themes_of
from judgelib.stats.phrases import GAP, words_of
from judgelib.store.day_counts import DayCounts
from judgelib.store.explanations import SafeTheme

MOST_THEMES = 3
_ROWS, _LEAST_ROWS = 60, 3  # of a theme, whose traces are read; in which the judge must use a word
_PHRASE = 3  # so many words in a row are a trace's if it has them, however common each is


class Failure(NamedTuple):
    """What the judge said, and what it had been shown."""

    reasoning: str
    trace: str


def safe_themes(
    query: Query, counted: DayCounts, baseline: Sequence[DayCounts], reads_logs: bool
) -> list[SafeTheme]:
    """Those that grew. Without the traces that were judged, they have no names."""
    themes, judge = themes_of(query, counted, baseline), query.criterion(counted.version).judge
    grown = [theme for theme in themes.found if theme.grew][:MOST_THEMES]
    names: list[str | None] = [None] * len(grown)
    if grown and reads_logs:
        with suppress(InputError):  # The logs have expired.
            found = _failures(query, counted, themes, [theme.id for theme in grown])
            names = [safe_words(t.name, own, judge) for t, own in zip(grown, found, strict=True)]
    return [
        SafeTheme(theme.id, name, theme.share, theme.share_before)
        for theme, name in zip(grown, names, strict=True)
    ]


def safe_words(name: str, failures: Sequence[Failure], judge: Judge) -> str | None:
    """The name with gaps. None if only common words would be left."""
    from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS as COMMON

    examples = " ".join(text for text, _ in judge.examples)
    traces = [" ".join(_words(_unescaped(f"{failure.trace} {examples}"))) for failure in failures]
    given = set(_words(" ".join([judge.rubric, judge.input, *judge.labels])))
    evidence, used = Counter[str](), Counter[str]()
    for failure, trace in zip(failures, traces, strict=True):
        used.update(said := set(_words(failure.reasoning)))
        evidence.update(word for word in said if word not in trace)
    own = {word for word, n in evidence.items() if n >= _LEAST_ROWS and 2 * n > used[word]}

    name = normalize("NFKC", name).replace("...", GAP)
    spelled, words = words_of(name), _words(name)
    hidden = {n for n, word in enumerate(words) if word not in own | given | COMMON}
    for start in range(len(words) - _PHRASE + 1):
        if any(" ".join(words[start : start + _PHRASE]) in trace for trace in traces):
            hidden.update(range(start, start + _PHRASE))
    if all(n in hidden or word in COMMON for n, word in enumerate(words)):
        return None
    shown = ""
    for n, word in enumerate(spelled):
        between, _, name = name.partition(word)
        shown += _plain(between) + (GAP if n in hidden else word)
    return re.sub(rf"{GAP}(\W*{GAP})*(\.$)?", GAP, shown + _plain(name))


def _words(text: str) -> list[str]:
    return [word.casefold() for word in words_of(normalize("NFKC", text))]


def _unescaped(trace: str) -> str:
    """A judge reads the escapes of JSON, and quotes the letters that they stand for."""
    return re.sub(r"\\u(?![dD][89a-fA-F])([0-9a-fA-F]{4})", lambda m: chr(int(m[1], 16)), trace)


def _plain(between_words: str) -> str:
    """Symbols and other scripts' numerals can spell something too."""
    return re.sub(r"[^ .,;:!?()'\-、。]+", GAP, between_words)


def _failures(
    query: Query, counted: DayCounts, themes: Themes, ids: Sequence[str]
) -> Iterator[list[Failure]]:
    """Some of each theme's, with all that their judge can have seen: nothing redacted or cut."""
    config, judge = query.config, query.criterion(counted.version).judge
    day, failed = JudgedDay(config, counted), is_failure(config.criteria[query.name], counted)
    if not day.is_unchanged:
        raise InputError("The logs may no longer hold what the judge was shown.")
    parts = (rows.filter(failed, ~pl.col("is_forgotten")) for rows in day.rows(["reasoning"]))
    rows = draw((part.select(*VERDICT, PLACE_IN_LOGS) for part in parts), SAMPLE)
    rows = with_safe_reasoning(config, rows)
    whole = config.model_copy(update={"redact": []}), replace(judge, redact=(), truncate=None)
    reader = LoggedRows(*whole, day.fragments)
    for id_ in ids:
        own = rows.filter(themes.has(id_, rows["reasoning"])).head(_ROWS).sort("position")
        pairs = zip(own["reasoning"], reader.read(own) if own.height else (), strict=True)
        yield [Failure(reasoning or "", row.trace or "") for reasoning, row in pairs]
