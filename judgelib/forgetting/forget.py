"""Erasing some rows from the store, so that a kill loses nothing else and a rerun finishes."""

from collections.abc import Callable, Iterable
from contextlib import nullcontext
from dataclasses import dataclass, replace
from pathlib import Path

from judgelib.config import Config
from judgelib.errors import InputError, Stopped
from judgelib.forgetting.edits import Edit
from judgelib.forgetting.ids import read_ids
from judgelib.forgetting.labelled import hand_over
from judgelib.forgetting.survey import Survey
from judgelib.labels.store import LabelStore
from judgelib.store import layout
from judgelib.store.bucket import Bucket
from judgelib.store.forgotten import (
    ForgottenIds,
    Unfinished,
    read_forgotten,
    save_forgotten,
)
from judgelib.store.leases import alone


@dataclass(frozen=True)
class Erased:
    """How many of one kind of thing are erased from one folder of the store."""

    folder: str
    what: str
    count: int
    files: int


@dataclass(frozen=True)
class Forgetting:
    """What was erased or, in a dry run, would be."""

    is_dry_run: bool
    found: int  # of the ids, now or by an earlier `forget`
    not_found: list[str]  # in neither the logs nor the store
    erased: list[Erased]
    quoting_versions: list[str]  # had a row as an example, and lose their reasoning on every row
    to_calibrate: dict[str, str]  # why, for each criterion whose judge needs it
    gaps: list[str]  # where something may be left


def forget(
    config: Config,
    ids: Iterable[str | int] | str | Path,
    *,
    dry_run: bool,
    confirm: Callable[[Forgetting], None] | None = None,
) -> Forgetting:
    """Erase some rows' text, replies, reasoning, notes and labels from the store. Counts stay.

    `ids` are the rows' ids, or the path of a file of them. `confirm` is shown what will go, and
    raises to cancel. Raises Stopped while a run, a labelling server or a batch uses the store.
    """
    given, store = read_ids(config, ids), Bucket(config.store)
    if not store.exists():
        raise InputError(
            f"There is no store at {store.root}, so nothing was erased. Check the `store` key."
        )
    with nullcontext() if dry_run else alone(store):
        if not dry_run:
            _refuse_open_batches(store)
        record = read_forgotten(store)
        job = record.unfinished  # of one that was killed
        survey = Survey(config, store, job, given)
        record.ids |= job.ids
        record.found |= survey.found
        not_found = [id_ for id_, own in survey.digests.items() if own.isdisjoint(record.found)]
        plan = Forgetting(
            is_dry_run=True,
            found=len(given) - len(not_found),
            not_found=not_found,
            erased=_add_up([*survey.file_edits, *survey.record_edits()]),
            quoting_versions=sorted(job.quoting),
            to_calibrate=job.to_calibrate,
            gaps=survey.gaps,
        )
        if dry_run:
            return plan
        if confirm:
            confirm(plan)
        hand_over(LabelStore(store, config), ForgottenIds(frozenset(job.ids)))
        save_forgotten(store, record)
        for edits in survey.file_edits, survey.record_edits():
            for edit in edits:
                edit.apply()
        save_forgotten(store, replace(record, unfinished=Unfinished()))
    return replace(plan, is_dry_run=False)


def _refuse_open_batches(store: Bucket) -> None:
    if batches := store.files(layout.BATCHES, ".json"):
        raise Stopped(
            "A batch is outstanding, and its replies may be about these rows. Collect it by "
            "running its command again with --batch, or give it up by deleting "
            f"{store.locate(batches[0].path)}. Then run this again."
        )


def _add_up(edits: Iterable[Edit]) -> list[Erased]:
    counts: dict[tuple[str, str], list[int]] = {}
    for edit in edits:
        counts.setdefault((layout.place_of(edit.path).kind, edit.what), []).append(edit.entries)
    return [Erased(*kind, sum(own), len(own)) for kind, own in sorted(counts.items())]
