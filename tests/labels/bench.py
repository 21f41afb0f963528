"""A small project with generated traces and labels, for the tests of the human side."""

import csv
import re
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date, datetime, time
from pathlib import Path
from typing import Any

import polars as pl
import yaml

from judgelib.config import Config, load_config
from judgelib.labelling.importing import Imported, import_labels
from judgelib.labels.records import SPLITS
from judgelib.labels.store import LabelStore
from judgelib.store.bucket import Bucket
from judgelib.testing import Request, Response, verdict

DAY = date(2027, 1, 1)
NAME = "correct"
RUBRIC = "Pass an answer that is right."
STRICTER = f"{RUBRIC}\nFail an answer that hedges."


def truth(number: int) -> str:
    return "fail" if number % 3 == 0 else "pass"


def trace(number: int) -> dict[str, Any]:
    return {
        "id": f"t{number:04}",
        "at": datetime.combine(DAY, time(12)),
        "product": ("chat", "search")[number % 2],
        "question": f"Question {number}?",
        "answer": f"Answer {number}.",
    }


def lenient_judge(request: Request) -> Response:
    """Passes half of the failures until the rubric mentions hedging, and fails a few passes."""
    found = re.search(r"Question (\d+)", request.trace)
    number = int(found[1]) if found else 1
    is_fooled = number % 6 == 0 and b"hedges" not in request.body
    label = "pass" if is_fooled else "fail" if number % 25 == 1 else truth(number)
    return verdict(label, f"Reasoning about {number}.")


@dataclass
class Bench:
    folder: Path
    url: str = "http://127.0.0.1:9/v1"  # for tests that make no calls

    def __post_init__(self) -> None:
        self.folder.mkdir(exist_ok=True)
        self.path = self.folder / "judge.yaml"
        self.write_logs(map(trace, range(300)))
        self.configure()

    def write_logs(self, rows: Iterable[dict[str, Any]]) -> None:
        pl.DataFrame(list(rows)).write_parquet(self.folder / "logs.parquet")

    def configure(self, *, logs: Any = None, criterion: Any = None, **top: Any) -> Config:
        settings = {"rubric": RUBRIC, "input": "Q: {{ question }}\nA: {{ answer }}"}
        tree = {
            "logs": {"path": "logs.parquet", "id": "id", "time": "at"} | (logs or {}),
            "store": "store",
            "endpoint": {"base_url": self.url, "model": "simulated-judge"},
            "criteria": {NAME: settings | (criterion or {})},
        }
        self.path.write_text(yaml.safe_dump(tree | top, sort_keys=False))
        self.config = load_config(self.path)
        return self.config

    @property
    def store(self) -> Bucket:
        return Bucket(self.config.store)

    def label_store(self) -> LabelStore:
        return LabelStore.as_stored(self.store)

    def load(self, content: str, name: str = "labels.csv", **options: Any) -> Imported:
        (self.folder / name).write_bytes(content.encode())
        return import_labels(self.config, self.folder / name, **options)

    def label(self, numbers: Iterable[int], split: str = "") -> Imported:
        rows = "".join(f"t{number:04},{truth(number)},{split}\n" for number in numbers)
        return self.load(f"id,label,split\n{rows}")

    def resolved(self, name: str = NAME) -> dict[str, tuple[str, str]]:
        """Each resolved item's split and label."""
        label_store, criterion = self.label_store(), self.config.criteria[name]
        return {
            g.item.id: (s, g.label)
            for s in SPLITS
            for g in label_store.labelled_items(name, criterion, s)
        }

    def labels(self, name: str = NAME) -> dict[str, str]:
        return {id_: label for id_, (_, label) in self.resolved(name).items()}


def read_csv(path: Path) -> list[dict[str, str]]:
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def write_csv(path: Path, rows: list[dict[str, Any]]) -> Path:
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)
    return path
