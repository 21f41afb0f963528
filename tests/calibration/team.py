"""A team whose generated traffic has a known truth, with a simulated judge and generated labels."""

import numpy as np
import polars as pl

import judgelib
from tests.conftest import day


class Team:
    """The judge fails texts that say BAD. People fail those that say `wrong`."""

    def __init__(self, project):
        self.project, self._rng, self.truth = project, np.random.default_rng(0), {}
        project.set(logs__segments=["product"])

    def log(self, number, rows=1500, *, rate=0.8, tpr=0.92, tnr=0.9, canned=0):
        is_right = self._rng.random(rows) < rate
        passes = self._rng.random(rows) < np.where(is_right, tpr, 1 - tnr)
        texts = [
            f"{'fine' if passed else 'BAD'} {'right' if right else 'wrong'} {number}-{n}"
            for n, (right, passed) in enumerate(zip(is_right, passes, strict=True))
        ]
        texts[:canned], is_right[:canned] = ["fine wrong: please try again"] * canned, False
        self.truth[number] = is_right.mean()
        frame = self.project.rows(rows, day=day(number)).with_columns(text=pl.Series(texts))
        return self.project.write_logs(frame, f"{number}.parquet")

    def run(self, number, *options, code=0):
        return self.project.run(*options, day=day(number), code=code)

    def start(self, number, **traffic):
        self.log(number, **traffic)
        self.run(number, "--uncalibrated", code=4)

    def draw(self, number, size, *, last=None, blank=False, columns="*"):
        """`blank` is an expression for the rows that are left without a label."""
        path = self.project.folder / "sheet.csv"
        last = day(last or number)
        judgelib.sample_audit(
            self.project.config, day(number), path, last=last, size=size, overwrite=True
        )
        label = pl.when(blank).then(pl.lit("")).otherwise(_label("trace"))
        pl.read_csv(path).with_columns(label=label).select(columns).write_csv(path)
        judgelib.import_labels(self.project.config, path)

    def choose(self, rows, each, random=False):
        """Import and calibrate so many of each class."""
        chosen = rows.with_columns(label=_label("text")).group_by("label").head(each)
        chosen.select("id", "label").write_csv(path := self.project.folder / "chosen.csv")
        judgelib.import_labels(
            self.project.config, path, random=random, split=None if random else "test"
        )
        return judgelib.calibrate(self.project.config)

    def overall(self, number):
        return self.project.overall(day=day(number))

    def width(self, number):
        """Of the overall interval, which must hold the truth."""
        row = self.overall(number)
        assert row["ci_low"] <= self.truth[number] <= row["ci_high"]
        return row["ci_high"] - row["ci_low"]


def _label(column):
    return (
        pl.when(pl.col(column).str.contains("wrong")).then(pl.lit("fail")).otherwise(pl.lit("pass"))
    )
