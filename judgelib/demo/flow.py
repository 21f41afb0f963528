"""Sets up the demo's folder, and runs on it the same code as production."""

import json
import random
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field, replace
from datetime import date
from pathlib import Path
from urllib.parse import urlsplit

import polars as pl

from judgelib.alignment.align import align
from judgelib.alignment.calibrate import Calibrated, calibrate
from judgelib.config import Config, load_config
from judgelib.dates import Period, yesterday
from judgelib.demo.stand_in import MODEL, judge
from judgelib.demo.traffic import Trace, generate, true_label
from judgelib.errors import InputError
from judgelib.labelling.drawing.sampling import sample_audit
from judgelib.labelling.importing import import_labels
from judgelib.labelling.status import label_status
from judgelib.questions.unanswered import Unanswered
from judgelib.questions.why import Why, why
from judgelib.report.page import write_report
from judgelib.runs.run import Options, backfill, run
from judgelib.store.runs import RunRecord
from judgelib.testing import Simulator

DAYS, BROKEN_DAY = 7, 4
DRAWS = {"test": 300, "dev": 100}
PAID_ROWS = 200
_CONFIG = """\
# The demo's config. Edit it, and run `judgelib demo` again.
logs:
  path: logs/
  id: trace_id
  time: created_at
  segments: [product, channel]
store: store/
endpoint:
  base_url: {base_url}
  model: {model}
  max_concurrency: 64
criteria:
  correctness:
    # The stand-in judge gets better if you add: "Mind the unit, and accept a period in words."
    rubric: Label 'pass' only if the answer gives the customer the period that the policy states.
    input: |
      Question: {{{{ question }}}}
      Policy: {{{{ policy }}}}
      Answer: {{{{ answer }}}}
sample: all
budget: {{max_calls: {max_calls}}}
alerts: {{}}
"""


@dataclass(frozen=True)
class DemoResult:
    """The demo's files and figures, with the true rates that they should match."""

    config_path: str
    report_path: str
    is_stand_in: bool
    calibration: Calibrated
    run: RunRecord
    true_rates: dict[date, float]
    first_run: RunRecord | None = None  # before the draws; None if an earlier demo made them
    why: list[Why] = field(default_factory=list)  # of the day that was broken


@contextmanager
def demo_project(
    folder: Path, *, base_url: str | None = None, model: str | None = None, rows: int = 3000
) -> Iterator[Config]:
    """The demo's config, with its stand-in judge running. An earlier demo's folder is reused."""
    if (base_url is None) != (model is None):
        raise InputError("Give both --base-url and --model, or neither.")
    path = folder / "judgelib.yaml"
    if not (folder / "truth.json").exists():
        if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
            raise InputError(f"{folder} is in use, and is not a demo. Name another folder.")
        _create(folder, rows)
    if (endpoint := load_config(path).endpoint) is None:
        raise InputError(f"{path} has lost its endpoint. Name another folder.")
    with ExitStack() as serving:
        if model is None and endpoint.model == MODEL:
            stand_in = Simulator(
                judge, keep_requests=False, port=urlsplit(endpoint.base_url).port or 0
            )
            try:
                base_url = serving.enter_context(stand_in).url
            except OSError:  # the last demo's port is taken
                base_url = serving.enter_context(replace(stand_in, port=0)).url
        text = path.read_text().replace(endpoint.base_url, base_url or endpoint.base_url)
        if model and endpoint.model == MODEL:  # real calls cost money
            text = text.replace("sample: all", f"sample: {{rows: {PAID_ROWS}}}")
        path.write_text(text.replace(f'"{endpoint.model}"', json.dumps(model or endpoint.model)))
        yield load_config(path)


def run_demo(
    folder: str | Path, *, base_url: str | None = None, model: str | None = None, rows: int = 3000
) -> DemoResult:
    """Run the whole flow on generated logs, with a stand-in judge or with the model given."""
    folder = Path(folder)
    with demo_project(folder, base_url=base_url, model=model, rows=rows) as config:
        truth = json.loads((folder / "truth.json").read_text())
        true_rates = {date.fromisoformat(day): rate for day, rate in truth.items()}
        week = Period(min(true_rates), max(true_rates))
        first_run = _draw_labels(config, folder, week)
        calibration = calibrate(config)  # the run needs this only after an edit to the judge
        record = run(config, week.last, catch_up=DAYS - 1)
        align(config)
    paths = str(folder / "judgelib.yaml"), str(write_report(config, folder / "report.html"))
    is_stand_in = config.endpoint is not None and config.endpoint.model == MODEL
    answers = []
    with suppress(Unanswered):  # as when a real judge has failed on the days before
        answers = why(config, list(week)[BROKEN_DAY])
    return DemoResult(*paths, is_stand_in, calibration, record, true_rates, first_run, answers)


def _draw_labels(config: Config, folder: Path, week: Period) -> RunRecord | None:
    """Judge the week with no calibration, and label draws from it, unless an earlier demo has."""
    missing = [
        (name, purpose)
        for name, status in label_status(config).items()
        for purpose in DRAWS
        if not any(draw.purpose == purpose and draw.labelled for draw in status.audits)
    ]
    if not missing:
        return None
    record = backfill(config, week.first, week.last, Options(uncalibrated=True))
    most = max(2, DAYS * record.days[0].n_sampled // 3)  # a small demo must have rows for both
    for name, purpose in missing:
        sheet = folder / f"{name}-{purpose}.csv"
        sample_audit(
            config,
            week.first,
            sheet,
            last=week.last,
            purpose=purpose,
            criterion=name,
            size=min(DRAWS[purpose], most),
            overwrite=True,
        )
        _fill_in(sheet, [_logs_path(folder, day) for day in week])
        import_labels(config, sheet)
    return record


def _fill_in(sheet: Path, logs: list[Path]) -> None:
    """As a person would, but from the truth."""
    traces = pl.read_parquet(logs, columns=["trace_id", "policy", "answer"], glob=False)
    labels = {id_: true_label(policy, answer) for id_, policy, answer in traces.iter_rows()}
    pl.read_csv(sheet, infer_schema=False, glob=False).with_columns(
        label=pl.col("id").replace_strict(labels), annotator=pl.lit("generated")
    ).write_csv(sheet)


def _logs_path(folder: Path, day: date) -> Path:
    return folder / f"logs/dt={day}/traces.parquet"


def _create(folder: Path, rows: int) -> None:
    rng, true_rates = random.Random(0), {}
    try:
        for number, day in enumerate(Period.of(yesterday("UTC")).with_days_before(DAYS - 1)):
            traces = generate(day, rows, rng, is_broken=number == BROKEN_DAY)
            logs = pl.DataFrame(traces, Trace._fields, orient="row")
            logs.write_parquet(_logs_path(folder, day), mkdir=True)
            passes = sum(true_label(trace.policy, trace.answer) == "pass" for trace in traces)
            true_rates[str(day)] = passes / rows
        (folder / "judgelib.yaml").write_text(
            _CONFIG.format(
                base_url="http://127.0.0.1/v1",  # the port is added once it is known
                model=json.dumps(MODEL),
                max_calls=2 * DAYS * rows,
            )
        )
        (folder / "truth.json").write_text(json.dumps(true_rates, indent=2))
    except OSError as error:
        raise InputError(f"Cannot write the demo to {folder}: {error}.") from None
