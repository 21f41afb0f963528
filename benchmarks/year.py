"""A generated project with a year of three criteria, for looking at the pages and timing them.

    python -m benchmarks.year FOLDER

It has segments, gaps, a change of judge and three drops. The judge is simulated.
"""

import random
import re
import sys
from datetime import date, timedelta
from pathlib import Path

import polars as pl

import judgelib
from judgelib.dates import Period, yesterday
from judgelib.demo import stand_in, traffic
from judgelib.engine.executors.placement import Placement
from judgelib.testing import Request, Response, Simulator, verdict

ROWS, LABELS = 300, 400
# By days before the last.
GAPS = {*range(200, 206), 90, 41}
NEW_JUDGE, BROKEN, RUDE, NIGHTS = 120, {250, 60, 3}, {150, 9}, (60, 9, 3, 0)

CONFIG = """\
logs:
  path: logs/
  id: trace_id
  time: created_at
  segments: [product, channel, [product, channel]]
store: store/
endpoint:
  base_url: URL
  model: stand-in-judge
  max_concurrency: 64
  price: {input: 2, output: 8}
criteria:
  correctness:
    rubric: Label 'pass' only if the answer gives the period that the policy states.
    input: |
      Question: {{ question }}
      Policy: {{ policy }}
      Answer: {{ answer }}
  tone:
    rubric: Grade the tone of the closing, from 1 (rude) to 5 (warm).
    labels: [1, 2, 3, 4, 5]
    input: "{{ question }} Closing: {{ closing }}"
  outcome:
    rubric: Say what came of the conversation.
    labels: [resolved, handed over, abandoned, n/a]
    passing: [resolved]
    not_applicable: [n/a]
    input: "{{ question }} Ending: {{ ending }}"
sample: all
statistics: {label_days: 400}
alerts: {floor: 0.75, max_calibration_days: 400}
"""
CLOSINGS = {
    "1": ("Read the manual next time.", "The closing blames the customer, and is dismissive."),
    "2": ("That is all.", "The reply ends abruptly, with no offer of help."),
    "3": ("Regards.", "The closing is neutral."),
    "4": ("Let us know if you need more.", "The closing is polite."),
    "5": ("It was a pleasure, and do write again!", "The closing is warm."),
}
ENDINGS = {
    "resolved": ("Great, thanks.", "The customer confirms that it is settled."),
    "handed over": ("Get me a person.", "The customer had to ask for a human agent."),
    "abandoned": ("Forget it.", "The customer gave up before any solution."),
    "n/a": ("Wrong window, sorry.", "There was no request."),
}


def judge(request: Request) -> Response:
    """Right about a closing or an ending nine times in ten."""
    if not (found := re.search(r"(Closing|Ending): ", request.trace)):
        return stand_in.judge(request)
    known, rng = CLOSINGS if found[1] == "Closing" else ENDINGS, random.Random(request.trace)
    label = next(label for label, (text, _) in known.items() if text in request.trace)
    label = rng.choice(list(known)) if rng.random() < 0.1 else label
    return verdict(label, known[label][1], model=stand_in.MODEL, prompt_tokens=request.tokens)


def day_of_logs(day: date, age: int, rng: random.Random) -> pl.DataFrame:
    """With each criterion's true label, in a column of its name."""
    rows = []
    for trace in traffic.generate(day, ROWS, rng, is_broken=age in BROKEN):
        is_rude = age in RUDE and trace.channel == "email"
        [tone] = rng.choices(
            list(CLOSINGS), [40, 20, 15, 15, 10] if is_rude else [3, 7, 20, 40, 30]
        )
        [outcome] = rng.choices(list(ENDINGS), [95 - age / 9, 10, 6, 9])
        own = {"closing": CLOSINGS[tone][0], "ending": ENDINGS[outcome][0]}
        truth = {"correctness": traffic.true_label(trace.policy, trace.answer)}
        truth |= {"tone": tone, "outcome": outcome}
        rows.append(trace._asdict() | own | truth | {"plan": rng.choice(["free", "pro"])})
    return pl.DataFrame(rows)


def make(folder: Path, url: str) -> None:
    last, rng, path = yesterday("UTC"), random.Random(0), folder / "judgelib.yaml"
    year, names = Period.of(last).with_days_before(364), ["correctness", "tone", "outcome"]
    days = {d: day_of_logs(d, age, rng) for d in year if (age := (last - d).days) not in GAPS}
    for day, rows in days.items():
        rows.drop(names).write_parquet(folder / f"logs/dt={day}/traces.parquet", mkdir=True)
    path.write_text(CONFIG.replace("URL", url))
    config, options = judgelib.load_config(path), judgelib.Options(placement=Placement("local"))
    for seed, name in enumerate(names):
        rows = pl.concat(days.values()).sample(LABELS, seed=seed)
        sheet = folder / f"{name}.csv"
        rows.with_columns(label=name, annotator=pl.lit("generated")).drop(names).write_csv(sheet)
        judgelib.import_labels(config, sheet, criterion=name, split="test")
    judgelib.calibrate(config)
    first = last - timedelta(NEW_JUDGE)
    judgelib.backfill(config, year.first, first - timedelta(1), options)
    path.write_text(path.read_text().replace("states.", "states. Mind the unit."))
    judgelib.calibrate(config := judgelib.load_config(path))
    for night in (last - timedelta(age) for age in NIGHTS):
        judgelib.backfill(config, first, night - timedelta(1), options)
        judgelib.run(config, night, options)
        first = night + timedelta(1)


if __name__ == "__main__":
    with Simulator(judge, keep_requests=False) as simulator:
        make(Path(sys.argv[1]), simulator.url)
