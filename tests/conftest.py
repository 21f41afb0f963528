import gc
import json
import math
import shutil
import subprocess
import sys
import zlib
from datetime import UTC, date, datetime, timedelta
from pathlib import Path

import polars as pl
import pytest
import yaml
from click.testing import CliRunner

import judgelib
from judgelib.cli import main
from judgelib.testing import Simulator, verdict

DAY = date(2027, 1, 1)
SHARED_DATA = Path(__file__).parents[2] / "shared" / "data"


def marked_verdict(request):
    """A simulated judge that fails exactly the traces that say BAD."""
    label = "fail" if "BAD" in request.trace else "pass"
    return verdict(label, prompt_tokens=max(1, request.tokens - 20))


def day(offset):
    return DAY + timedelta(offset)


def fill_in(sheet):
    """With generated labels that agree with `marked_verdict`."""
    label = pl.when(pl.col("trace").str.contains("BAD")).then(pl.lit("fail"))
    pl.read_csv(sheet).with_columns(label=label.otherwise(pl.lit("pass"))).write_csv(sheet)


class Project:
    """A config, logs and a store in a temporary folder, with a simulated judge behind them."""

    def __init__(self, folder, url):
        self.folder, self.store, self.day = folder, folder / "store", DAY
        self.path = folder / "judgelib.yaml"
        self.settings = {
            "logs": {"path": "logs", "id": "id", "time": "at"},
            "store": "store",
            "endpoint": {"base_url": url, "model": "simulated-judge"},
            "criteria": {"good": {"rubric": "Pass a good answer.", "input": "{{ text }}"}},
        }
        self.set()

    def set(self, **changes):
        """`set(endpoint__rpm=60)` changes endpoint.rpm."""
        for dotted, value in changes.items():
            *outer, last = dotted.split("__")
            section = self.settings
            for key in outer:
                section = section.setdefault(key, {})
            section[last] = value
        self.path.write_text(yaml.safe_dump(self.settings))

    @property
    def config(self):
        return judgelib.load_config(self.path)

    def rows(self, count, *, bad=None, day=DAY, start=0):
        """Generated rows, of which the first `bad` (by default a fifth) say BAD."""
        bad = count // 5 if bad is None else bad
        ids = [f"{day}-{start + n}" for n in range(count)]
        return pl.DataFrame(
            {
                "id": ids,
                "at": [datetime(day.year, day.month, day.day, 12, tzinfo=UTC)] * count,
                "text": [f"{'BAD' if n < bad else 'fine'} answer {i}." for n, i in enumerate(ids)],
                "product": ["abc"[zlib.crc32(i.encode()) % 3] for i in ids],
            }
        )

    def write_logs(self, rows, name="part.parquet", **options):
        """`rows` is a frame, or how many to generate."""
        rows = self.rows(rows) if isinstance(rows, int) else rows
        path = self.folder / "logs" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        rows.write_parquet(path, **options)
        return rows

    def write_labels(self, tp=46, fn=4, tn=44, fp=6, split="test"):
        """Generated labels on which the simulated judge scores exactly these counts."""
        cells = [("fine", "pass")] * tp + [("BAD", "pass")] * fn
        cells += [("BAD", "fail")] * tn + [("fine", "fail")] * fp
        rows = [
            (f"{split}-{n}", f"{mark} {split} item {n}.", "abc"[n % 3], label, split)
            for n, (mark, label) in enumerate(cells)
        ]
        path = self.folder / f"{split}.csv"
        pl.DataFrame(rows, ["id", "text", "product", "label", "split"], orient="row").write_csv(
            path
        )
        return path

    def calibrate(self, **counts):
        judgelib.import_labels(self.config, self.write_labels(**counts))
        return judgelib.calibrate(self.config)

    def arguments(self, command, *options):
        return [*command.split(), str(self.path), *map(str, options)]

    def cli(self, command, *options, code=0, **keywords):
        """Run a command in this process, and check its exit code."""
        arguments = self.arguments(command, *options)
        result = CliRunner().invoke(main, arguments, catch_exceptions=False, **keywords)
        assert result.exit_code == code, result.output
        return result

    def spawn(self, command, *options, **keywords):
        line = [sys.executable, "-m", "judgelib", *self.arguments(command, *options)]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        return subprocess.Popen(line, **pipes | keywords)

    def run(self, *options, day=DAY, code=0):
        """The run record of `judgelib run`."""
        return json.loads(self.cli("run", "--date", day, "--json", *options, code=code).stdout)

    def metrics(self, day=DAY, criterion="good"):
        # Given a path, polars opens it twice, and a run may replace the file in between.
        return pl.read_parquet((self.store / f"metrics/dt={day}/{criterion}.parquet").read_bytes())

    def overall(self, **which):
        return self.metrics(**which).row(0, named=True)

    def figures(self, **which):
        """The metrics without the columns that name the run."""
        return self.metrics(**which).drop("run_id", "publication_id", "computed_at")

    def verdicts(self, day=DAY, criterion="good"):
        return pl.read_parquet(self.store / f"verdicts/dt={day}/{criterion}.parquet")

    def stored_files(self):
        return {path: path.read_bytes() for path in self.store.rglob("*") if path.is_file()}


def pytest_collection_finish():
    gc.freeze()  # else each full collection walks every imported module


@pytest.fixture(autouse=True)
def no_outside_ray(monkeypatch):
    monkeypatch.delenv("RAY_ADDRESS", raising=False)


@pytest.fixture
def without_ray(monkeypatch):
    """For many rows that need few calls, where starting Ray would take most of the time."""
    monkeypatch.setattr("judgelib.engine.executors.placement.RAY_FROM_CALLS", math.inf)


@pytest.fixture
def server():
    with Simulator(marked_verdict) as simulator:
        yield simulator


@pytest.fixture
def project(tmp_path, server):
    return Project(tmp_path, server.url)


@pytest.fixture(scope="session")
def calibrated_folder(tmp_path_factory):
    with Simulator(marked_verdict) as simulator:
        project = Project(tmp_path_factory.mktemp("calibrated"), simulator.url)
        project.calibrate()
    project.path.unlink()
    return project.folder


@pytest.fixture
def calibrated(project, calibrated_folder):
    """A project whose judge scored 46/50 and 44/50. It is a copy, since hundreds are needed."""
    shutil.copytree(
        calibrated_folder, project.folder, copy_function=shutil.copy, dirs_exist_ok=True
    )
    return project


@pytest.fixture
def drawn(project, server):
    """A published day of 1,000 rows, whose only labels are 60 drawn ones that the judge matches."""
    project.write_logs(1000)
    project.run("--uncalibrated", code=4)
    sheet = project.folder / "drawn.csv"
    judgelib.sample_audit(project.config, DAY, sheet, size=60)
    fill_in(sheet)
    judgelib.import_labels(project.config, sheet)
    project.run()
    server.requests.clear()
    server.counts.clear()
    return project


@pytest.fixture
def shared_data():
    if not SHARED_DATA.is_dir():
        pytest.skip("the public data sets are not beside this checkout, in ../shared/data")
    return SHARED_DATA
