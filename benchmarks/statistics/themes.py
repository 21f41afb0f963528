"""Whether a planted failure mode comes out as one theme that grew, and how often one is invented.

It is "found" if the first theme grew, has 80% of the planted rows, and is 80% made of them.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from random import Random
from statistics import fmean

import polars as pl

from benchmarks.statistics.reasoning import LANGUAGES, MODES, reason
from benchmarks.statistics.score import Row
from judgelib.questions.failed_rows import FailureSample
from judgelib.questions.themes import SAMPLE, Theme, Themes
from judgelib.stats.drop import WEEK

ROWS, FAILING = 10_000, 0.15
MIXED = "English", "English", "Chinese", "German"
_SPREAD = 0.03  # of the failure rate between days, as a share of it
_NO = "No, the candidate is not correct."
Reason = Callable[[Random], str]


def run(repeats: int = 5, quiet_repeats: int = 12) -> Iterator[Row]:
    for name, languages in ({name: [name] for name in LANGUAGES} | {"mixed": MIXED}).items():
        yield {"reasoning": name} | _measure(partial(generated, languages), repeats, quiet_repeats)


def run_public(data: Path, repeats: int = 5, quiet_repeats: int = 12) -> Iterator[Row]:
    """GPT-4's replies as the usual reasons; and their facts as noise after generated reasons."""
    replies = pl.read_parquet(data / "nq301/nq301.parquet")["judge_gpt4_raw"].drop_nulls()
    noes = replies.filter(replies.str.starts_with("No")).to_list()
    facts = [reply.partition(". ")[2] for reply in replies]

    def real(number: int) -> tuple[Reason, Reason]:
        new = generated(["English"], number)[1]
        return lambda rng: rng.choice(noes), lambda rng: f"{_NO} {new(rng)}"

    def noisy(number: int) -> tuple[Reason, Reason]:
        usual, new = generated(["English"], number)
        return (
            lambda rng: f"{usual(rng)} {rng.choice(facts)}",
            lambda rng: f"{new(rng)} {rng.choice(facts)}",
        )

    for name, reasons in {"GPT-4's": real, "English, with GPT-4's facts": noisy}.items():
        yield {"reasoning": name} | _measure(reasons, repeats, quiet_repeats)


def generated(languages: Sequence[str], number: int) -> tuple[Reason, Reason]:
    """The usual reasons, and the new one, which is in the first language."""
    new_mode = number % MODES
    old = [mode for mode in range(MODES) if mode != new_mode]
    return (
        lambda rng: reason(rng.choice(languages), rng.choices(old, [4, 3, 2, 1])[0], rng),
        lambda rng: reason(languages[0], new_mode, rng),
    )


def simulate(
    usual: Reason, new: Reason, share: float, rng: Random, rows: int = ROWS
) -> tuple[Themes, pl.DataFrame]:
    """A day on which so much of the traffic fails in the new way, after a week with none."""
    today = _day(usual, new, share, SAMPLE, rows, rng)
    week = {age + 1: _day(usual, new, 0, SAMPLE // WEEK, rows, rng) for age in range(WEEK)}
    return Themes(today, week, ""), today.rows


def overlap(themes: Themes, theme: Theme, rows: pl.DataFrame) -> tuple[float, float]:
    """The share of the planted rows that a theme has, and the share of it that they are."""
    has, is_new = themes.has(theme.id, rows["reasoning"]), rows["label"] == "new"
    return (has & is_new).sum() / is_new.sum(), (has & is_new).sum() / has.sum()


def _measure(
    reasons: Callable[[int], tuple[Reason, Reason]], repeats: int, quiet_repeats: int
) -> Row:
    row: Row = {}
    rng = Random(0)
    for share in 0.02, 0.005:
        days = [simulate(*reasons(number), share, rng) for number in range(repeats)]
        firsts = [(*overlap(own, own.found[0], rows), own.found[0].grew) for own, rows in days]
        row[f"found, at {share:.1%}"] = fmean(
            grew and min(held, pure) >= 0.8 for held, pure, grew in firsts
        )
        row[f"held, at {share:.1%}"] = fmean(held * grew for held, _, grew in firsts)
    quiet = [simulate(*reasons(number), 0, rng)[0].found for number in range(quiet_repeats)]
    return row | {
        "themes": fmean(map(len, quiet)),
        "quiet days with growth": fmean(found[0].grew for found in quiet),
    }


def _day(
    usual: Reason, new: Reason, share: float, size: int, rows: int, rng: Random
) -> FailureSample:
    failed = rng.binomialvariate(rows, FAILING * rng.gauss(1, _SPREAD))
    labels = ["old"] * failed + ["new"] * round(share * rows)
    drawn = rng.sample(labels, min(size, len(labels)))
    sample = {
        "id": [str(number) for number in range(len(drawn))],
        "label": drawn,
        "reasoning": [(new if label == "new" else usual)(rng) for label in drawn],
        "weight": len(labels) / len(drawn),
    }
    return FailureSample(pl.DataFrame(sample), rows, rows, len(drawn) == len(labels))
