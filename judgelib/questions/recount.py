"""Counting a published day by other segments, from its stored verdicts and the logs."""

from collections import Counter
from dataclasses import replace

import polars as pl

from judgelib.config import Config
from judgelib.days.count import merge_units
from judgelib.days.passing import apply_passing
from judgelib.days.verdicts import Breakdowns, count_units
from judgelib.judge.prompt import Judge
from judgelib.logs.index import segment_columns
from judgelib.questions.judged_day import JudgedDay
from judgelib.store.day_counts import DayCounts


def recount(config: Config, judge: Judge, counted: DayCounts) -> DayCounts:
    """As if the config's segments had been set when the day was judged."""
    labels, is_clustered = sorted(judge.labels), bool(config.logs.cluster)
    breakdowns = Breakdowns(segment_columns(config.logs), labels, is_clustered)
    population, units, held = Counter[tuple[str, str]](), [], []
    for rows in JudgedDay(config, counted).rows():
        for dimension, segment in breakdowns.dimensions.items():
            sizes = rows.with_columns(segment=segment).group_by("segment").len()
            population.update({(dimension, name): size for name, size in sizes.iter_rows()})
        sampled = rows.drop_nulls("weight").with_columns(target=0)
        if is_clustered:
            held.append(sampled)
        else:
            units.append(count_units(breakdowns, sampled))
    if held:
        units = [count_units(breakdowns, pl.concat(held))]
    by_label = merge_units(units, [0], labels)[0]
    counts = apply_passing(by_label, counted.passing, population)
    texts = [text._replace(shares=text.shares[:1]) for text in counted.common_texts]
    return replace(counted, counts=[counted.counts[0], *counts[1:]], common_texts=texts)
