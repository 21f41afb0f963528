"""Where a published figure came from, and whether it still follows from that. Store only."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date, datetime
from typing import Any

import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

from judgelib.alignment.judges import load_judge
from judgelib.config import Config
from judgelib.config.logs import OVERALL
from judgelib.dates import as_day
from judgelib.errors import InputError, suggest
from judgelib.metrics.classes import compute_classes
from judgelib.metrics.estimate import compute_metrics
from judgelib.store import metrics
from judgelib.store.accuracy import LabelsUsed
from judgelib.store.bucket import Bucket
from judgelib.store.calibrations import load_calibration
from judgelib.store.formats import DamagedFile, read_record, read_table
from judgelib.store.layout import judge_path
from judgelib.store.metrics import Publication
from judgelib.store.verdicts import verdict_batches


@dataclass(frozen=True)
class Check:
    """One test of a publication against the files that it rests on."""

    name: str
    problems: list[str]  # empty where it passed


@dataclass(frozen=True)
class Explanation:
    """What a publication was computed from, and whether the store still bears it out."""

    date: date
    criterion: str
    publication_id: str
    is_current: bool
    other_publications: list[str]  # oldest first
    current_publication: str | None
    run_id: str
    computed_at: datetime
    code_version: str
    estimator_version: int
    is_outdated: bool  # this release would give other figures from the same counts
    overall: dict[str, Any]
    logs_path: str
    input_files: list[dict[str, Any]]
    judge_version: str
    judge: dict[str, Any] | None  # `prefix` is the exact system prompt
    reply_models: list[str]
    calibration_id: str | None  # the snapshot of the labels
    test: dict[str, int] | None  # the imported labels
    audit: dict[str, int] | None  # the drawn ones
    labels: LabelsUsed | None
    seed: int
    verdicts_file: str
    checks: list[Check]
    is_verified: bool
    classes: list[dict[str, Any]] = field(default_factory=list)  # the whole day's rows


def explain(
    config: Config, day: date | str, criterion: str | None = None, publication_id: str | None = None
) -> list[Explanation]:
    """The day's current publication for each criterion, or the one whose id begins as given.

    Of the config only `store` is used, so it works for criteria that have since changed or gone.
    """
    store, day = Bucket(config.store), as_day(day)
    published = metrics.publication_ids(store, day)
    if not published:
        raise InputError(f"Nothing is published for {day}. Run `judgelib run CONFIG --date {day}`.")
    if criterion is not None:
        if criterion not in published:
            raise InputError(f"{day} has no {criterion!r}. {suggest(criterion, published)}")
        published = {criterion: published[criterion]}
    if publication_id is None:
        return [_explain(store, day, name, None, ids) for name, ids in published.items()]
    known = {id_: name for name, ids in published.items() for id_ in ids}
    found = [id_ for id_ in known if id_.startswith(publication_id)]
    if len(found) != 1:
        raise InputError(
            f"{publication_id[:80]!r} does not name one publication of {day}. "
            f"The newest: {', '.join(sorted(known)[-10:])}."
        )
    return [_explain(store, day, known[found[0]], found[0], published[known[found[0]]])]


def _explain(
    store: Bucket, day: date, name: str, chosen: str | None, ids: list[str]
) -> Explanation:
    current = metrics.current_id(store, day, name)
    chosen = chosen or current or ids[-1]
    publication = metrics.require_publication(store, day, name, chosen)
    basis, counted = publication.basis, publication.basis.counted
    table = recomputed = compute_metrics(publication)
    classes = recomputed_classes = compute_classes(publication)
    if not publication.has_current_estimator:  # only its own can repeat its figures
        with suppress(FileNotFoundError, DamagedFile):
            table = read_table(store, publication.table_path)
            classes = classes and read_table(store, publication.classes_path)
    figures, verdict_files = {publication.table_path: table}, [counted.verdicts_path]
    if classes:
        figures[publication.classes_path] = classes
    if chosen == current:
        figures[metrics.metrics_path(day, name)] = table
        figures |= {metrics.current_classes_path(day, name): classes} if classes else {}
        verdict_files.append(metrics.current_verdicts_path(day, name))
    checks = [
        _check("inputs", lambda _: _check_inputs(store, publication), [publication.id]),
        _check("figures", lambda path: _check_figures(store, figures[path], path), [*figures]),
        _check("verdicts", lambda path: _check_verdicts(store, publication, path), verdict_files),
    ]
    return Explanation(
        date=day,
        criterion=name,
        publication_id=chosen,
        is_current=chosen == current,
        other_publications=[id_ for id_ in ids if id_ != chosen],
        current_publication=current,
        run_id=publication.run_id,
        computed_at=publication.computed_at,
        code_version=publication.code_version,
        estimator_version=publication.estimator_version,
        is_outdated=(table, classes) != (recomputed, recomputed_classes),
        overall=table.slice(0, 1).to_pylist()[0],
        logs_path=counted.logs_path,
        input_files=[source._asdict() for source in counted.sources],
        judge_version=counted.version,
        judge=read_record(store, judge_path(counted.version), dict[str, Any]),
        reply_models=counted.models,
        calibration_id=basis.test.calibration_id if basis.test else None,
        test=basis.test.overall._asdict() if basis.test and counted.passing else None,
        audit=basis.audit._asdict() if basis.audit and counted.passing else None,
        labels=basis.test.used if basis.test else None,
        seed=basis.seed,
        verdicts_file=store.locate(counted.verdicts_path),
        checks=checks,
        is_verified=not any(check.problems for check in checks),
        classes=classes.filter(pc.field("dimension") == OVERALL).to_pylist() if classes else [],
    )


def _check(name: str, problems_in: Callable[[str], Iterator[str]], paths: list[str]) -> Check:
    problems: list[str] = []
    for path in paths:
        try:
            problems += problems_in(path)
        except FileNotFoundError:
            problems.append(f"{path} is missing.")
        except DamagedFile as error:
            problems.append(str(error))
    return Check(name, problems)


def _check_inputs(store: Bucket, publication: Publication) -> Iterator[str]:
    """Each of these is named by a hash of its content."""
    basis, counted = publication.basis, publication.basis.counted
    if not publication.is_from(basis):
        yield "The publication's record no longer matches the hash in its id."
    judge = load_judge(store, counted.version)
    stored = read_record(store, judge_path(counted.version), dict[str, Any]) or {}
    expected = stored.get("amended", counted.version)  # `forget` erases examples
    if not judge or (judge.version, judge.prefix) != (expected, stored.get("prefix")):
        yield f"The record of judge {counted.version} is missing or has changed."
    if test := basis.test:
        found = load_calibration(store, counted.criterion, test.calibration_id)
        if not found or found.id != test.calibration_id:
            yield f"Calibration {test.calibration_id} is missing or has changed."


def _check_figures(store: Bucket, recomputed: pa.Table, path: str) -> Iterator[str]:
    stored = read_table(store, path)
    differing = [
        name
        for name in recomputed.column_names
        if name not in stored.column_names or not stored[name].equals(recomputed[name])
    ]
    if differing:
        yield f"{path} differs from the recomputed figures in {', '.join(differing)}."


def _check_verdicts(store: Bucket, publication: Publication, path: str) -> Iterator[str]:
    counted, whole_day = publication.basis.counted, publication.basis.counted.counts[0]
    found: Counter[str] = Counter()
    passes = pl.col("label").is_in(counted.upper_side)
    for batch in verdict_batches(store, path, ["outcome", "label", "passed"]):
        found.update(dict(batch["outcome"].value_counts().iter_rows()))
        counts = batch.select(
            n_judged=passes.count(),
            n_passed=passes.sum(),
            n_unjudged=passes.null_count(),
            rows_whose_label_contradicts_passed=counted.passed.ne_missing(pl.col("passed")).sum(),
        )
        found.update(counts.row(0, named=True))
        if whole_day.classes:
            labels = batch["label"].drop_nulls().value_counts().iter_rows()
            found.update({f"rows labelled {label!r}": n for label, n in labels})
    stated = Counter(counted.outcomes)
    stated.update({n: getattr(whole_day, n) for n in ("n_judged", "n_passed", "n_unjudged")})
    if counted.classes and whole_day.classes:
        by_label = zip(counted.classes.labels, whole_day.classes.rows, strict=True)
        stated.update({f"rows labelled {label!r}": n for label, n in by_label})
    for name in sorted(found.keys() | stated.keys()):
        if found[name] != stated[name]:
            yield f"{path} gives {name} = {found[name]:,}, and the publication {stated[name]:,}."
