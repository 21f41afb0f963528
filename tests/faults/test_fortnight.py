"""Two weeks of nights on which faults are mixed at random, against the same nights with none."""

import json
import random
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace

import polars as pl
import pytest

import judgelib
from judgelib.testing import Response, Simulator, completion, error, verdict
from tests.conftest import Project, day, marked_verdict
from tests.faults.judges import edited, label_of

NIGHTS, ROWS, MAX_USD = 14, 120, 3
PRICE = {"input": 1, "output": 10}


def wrong(request):
    return "pass" if label_of(request) == "fail" else "fail"


def with_usage(reply, output):
    return edited(reply, usage={"prompt_tokens": 100, "completion_tokens": output})


def long_reply(request):
    cap = request.json.get("max_completion_tokens", 9000)
    cut = completion('{"reasoning": "Well', finish_reason="length")
    return with_usage(marked_verdict(request), 9000) if cap >= 9000 else with_usage(cut, cap)


# Where a fault's reply holds a label, it is the wrong one, so that counting it would show.
FAULTS = {
    "cut off": lambda r: completion(f"{wrong(r)}, at first sight", finish_reason="error"),
    "blank": lambda r: completion(""),
    "error in a 200": lambda r: edited(verdict(wrong(r)), choice={"error": {"code": 502}}),
    "another model": lambda r: verdict(wrong(r), model="fallback"),
    "wordy": lambda r: completion(f'So:\n{{"reasoning": "a\nb", "label": "{label_of(r)}"}}\nDone.'),
    "long": long_reply,
    "down": lambda r: error(503, "down"),
    "reset": lambda r: Response(b"", reset=True),
    "silent": lambda r: replace(verdict(wrong(r)), delay=30),
    "spend cap": lambda r: error(422, "budget_exceeded"),
    "forbidden": lambda r: error(403, "forbidden"),
    "token limit": lambda r: error(429, "rate_limit_exceeded", "Request too large"),
}


class Provider:
    """A simulated judge that goes wrong for a spell of calls each night, and keeps its own bill."""

    def __init__(self, chance):
        self.chance, self.verdicts = chance, Counter()
        self.begin_night(None)

    def begin_night(self, fault, midway=None):
        self.fault, self.midway, self.calls, self.usd = fault, midway, 0, 0.0
        start = self.chance.randrange(ROWS)
        self.spell = range(start, start + self.chance.choice([2, 20, 10**6]))

    def __call__(self, request):
        self.calls += 1
        if self.midway and self.calls == 10:
            self.midway()
        is_faulty = self.fault and self.calls in self.spell
        reply = FAULTS[self.fault](request) if is_faulty else marked_verdict(request)
        usage = json.loads(reply.body or "{}").get("usage", {})
        tokens = usage.get("prompt_tokens", 0), usage.get("completion_tokens", 0)
        self.usd += (tokens[0] * PRICE["input"] + tokens[1] * PRICE["output"]) / 1e6
        self.verdicts[request.trace] += not is_faulty
        return reply


class Traffic:
    """Log files that come late, are rewritten in another order, and go missing for a night."""

    def __init__(self, project, chance):
        self.project, self.chance, self.files, self.missing = project, chance, {}, None

    def add(self, offset, count, start=0):
        bad = self.chance.randrange(count // 10, count // 2)
        rows = self.project.rows(count, bad=bad, day=day(offset), start=start)
        self.write(f"{offset}-{start}.parquet", rows)

    def write(self, name, rows):
        self.files[name] = rows = rows.sample(
            fraction=1, shuffle=True, seed=self.chance.randrange(99)
        )
        self.project.write_logs(rows, "../staged")
        (self.project.folder / "staged").replace(self.project.folder / "logs" / name)

    def rewrite(self):
        for name in list(self.files)[-3:]:
            if name != self.missing:
                self.write(name, self.files[name])

    def lose(self, name):
        if self.missing:
            self.write(self.missing, self.files[self.missing])
        self.missing = name
        if name:
            (self.project.folder / "logs" / name).unlink()


def configure(project):
    endpoint = {"price": PRICE, "timeout": 1, "max_outage": 0.1}
    project.settings["endpoint"] |= endpoint
    project.set(logs__segments=["product"], budget__max_usd=MAX_USD)
    (project.folder / "logs").mkdir()
    project.calibrate()


def attempt(job, *arguments, **options):
    with suppress(judgelib.JudgelibError):
        return job(*arguments, **options)


def assert_ok_rows_are_right(project, traffic, published_rows):
    """An `ok` row counts only right verdicts, lacks few, and has not lost rows that it had."""
    truth = pl.concat(traffic.files.values()).with_columns(
        is_fine=~pl.col("text").str.contains("BAD")
    )
    for row in judgelib.read_metrics(project.config).filter(status="ok").iter_rows(named=True):
        rows = project.verdicts(day=row["date"]).join(truth, on="id")
        rows = rows if row["dimension"] == "overall" else rows.filter(product=row["segment"])
        judged = rows.drop_nulls("passed")
        assert judged["passed"].equals(judged["is_fine"])
        assert (row["n_rows"], row["n_passed"]) == (len(rows), judged["is_fine"].sum())
        assert row["n_unjudged"] == len(rows) - len(judged) <= 0.05 * len(rows)
        if row["dimension"] == "overall":
            assert len(rows) >= 0.9 * published_rows[row["date"]]
            published_rows[row["date"]] = max(published_rows[row["date"]], len(rows))


@pytest.mark.parametrize("seed", [0, *(pytest.param(n, marks=pytest.mark.extra) for n in (1, 2))])
def test_a_fortnight_of_faults_ends_with_the_figures_of_a_clean_run(
    project, server, tmp_path_factory, seed
):
    chance, published_rows = random.Random(seed), Counter()
    configure(project)
    traffic, provider = Traffic(project, chance), Provider(random.Random(seed))
    server.judge, config = provider, project.config
    faults = [*chance.sample(list(FAULTS), len(FAULTS)), None, None]
    for night in range(NIGHTS):
        traffic.add(night, ROWS)
        if night and chance.random() < 0.6:
            traffic.add(chance.randrange(max(0, night - 3), night), 20, start=1000 * night)
        traffic.lose(f"{night - 1}-0.parquet" if night and chance.random() < 0.2 else None)
        provider.begin_night(faults[night], traffic.rewrite if chance.random() < 0.4 else None)
        with ThreadPoolExecutor() as pool:
            jobs = [pool.submit(attempt, judgelib.run, config, day(night), catch_up=3)]
            if chance.random() < 0.4:
                jobs.append(pool.submit(attempt, judgelib.backfill, config, day(0), day(night)))
            for job in jobs:
                job.result()
        assert provider.usd <= MAX_USD * len(jobs)
        assert_ok_rows_are_right(project, traffic, published_rows)

    traffic.lose(None)
    provider.begin_night(None)
    assert judgelib.backfill(config, day(0), day(NIGHTS - 1)).exit_code == 0
    assert max(provider.verdicts.values()) == 1  # none was bought twice
    with Simulator(marked_verdict) as healthy:
        clean = Project(tmp_path_factory.mktemp("clean"), healthy.url)
        configure(clean)
        clean.write_logs(pl.concat(traffic.files.values()))
        judgelib.backfill(clean.config, day(0), day(NIGHTS - 1))
    for night in range(NIGHTS):
        assert project.figures(day=day(night)).equals(clean.figures(day=day(night)))
