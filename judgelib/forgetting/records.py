"""Erasing rows from the records that name them: labels, examples, calibrations and history."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import msgspec

from judgelib.alignment.history import StoredRun
from judgelib.forgetting.edits import Edit, Files
from judgelib.judge.prompt import Judge, content_key
from judgelib.labels.erasing import items_in, without
from judgelib.labels.examples import Pin
from judgelib.labels.journal import JournalFile
from judgelib.store import layout
from judgelib.store.calibrations import Calibration, Use, calibration_paths
from judgelib.store.forgotten import ForgottenIds, Unfinished
from judgelib.store.formats import write_record

ERASED_EXAMPLE = "[forgotten]"


class Records:
    """Each method gives what is left of a record, and how many entries it has lost."""

    def __init__(self, files: Files, job: Unfinished) -> None:
        self._files, self._job, self._ids = files, job, ForgottenIds(frozenset(job.ids))

    def edits(self) -> Iterator[Edit]:
        calibrations, uses = calibration_paths(self._files.store)
        judges = sorted(map(layout.judge_path, self._job.quoting))
        yield from self._edit(judges, dict[str, Any], self._judge, "examples in prompts")
        yield from self._edit(layout.PINS, Pin, self._pin, "pinned examples")
        yield from self._edit(layout.ALIGNMENTS, StoredRun, self._run, "dev verdicts")
        yield from self._edit(calibrations, Calibration, self._calibration, "held-out labels")
        yield from self._edit(uses, Use, self._use, "ids in lists of test items")
        yield from self._edit(layout.LABEL_JOURNAL, JournalFile, self._journal, "items and labels")

    def _edit[T](
        self, where: str | list[str], kind: type[T], erase: Callable[[T], tuple[T, int]], what: str
    ) -> Iterator[Edit]:
        def apply(path: str) -> None:  # read again, so that a plan holds no record
            if record := self._files.record(path, kind):
                write_record(self._files.store, path, erase(record)[0])

        for path, record in self._files.records(where, kind):
            left, count = erase(record)
            if left != record:
                yield Edit(path, what, count, partial(apply, path))

    def _judge(self, record: dict[str, Any]) -> tuple[dict[str, Any], int]:
        """It no longer hashes to its version, so `explain` is told what it does hash to."""
        judge = msgspec.convert(record, Judge)
        gone = {text for text, _ in judge.examples if content_key(text).hex() in self._job.keys}
        if not gone:
            return record, 0
        examples = tuple((ERASED_EXAMPLE if t in gone else t, label) for t, label in judge.examples)
        left = replace(judge, examples=examples)
        changed = {"examples": examples, "prefix": left.prefix, "amended": left.version}
        return {k: v for k, v in record.items() if k != "format"} | changed, len(gone)

    def _pin(self, pin: Pin) -> tuple[Pin, int]:
        left = pin.without(self._ids)
        return left, len(pin.examples) - len(left.examples)

    def _run(self, run: StoredRun) -> tuple[StoredRun, int]:
        judges, count = {}, 0
        for name, tried in run.judges.items():
            left = {id_: v for id_, v in tried.opinions.items() if id_ not in self._ids}
            if tried.version in self._job.quoting:
                left = {id_: verdict._replace(reasoning=None) for id_, verdict in left.items()}
            judges[name] = msgspec.structs.replace(tried, opinions=left)
            count += sum(left.get(id_) != verdict for id_, verdict in tried.opinions.items())
        return msgspec.structs.replace(run, judges=judges), count

    def _calibration(self, calibration: Calibration) -> tuple[Calibration, int]:
        count = sum(trial.id in self._ids for trial in calibration.trials)
        return calibration.without(self._ids) if count else calibration, count

    def _use(self, use: Use) -> tuple[Use, int]:
        left = [id_ for id_ in use.item_ids if id_ not in self._ids]
        return replace(use, item_ids=left), len(use.item_ids) - len(left)

    def _journal(self, file: JournalFile) -> tuple[JournalFile, int]:
        ids = [item.id for change in file.changes for item in items_in(change)]
        ids += [vote.id for change in file.changes for vote in change.votes]
        left = JournalFile([without(change, self._ids) for change in file.changes])
        return left, sum(id_ in self._ids for id_ in ids)
