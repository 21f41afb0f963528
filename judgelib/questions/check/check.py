"""Judging a file, perhaps beside a baseline, and holding its figures to some bars."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import polars as pl

from judgelib.alignment.criteria import ResolvedCriterion, resolve_criterion
from judgelib.alignment.judges import current_judge
from judgelib.alignment.judging import local_session
from judgelib.config import Config
from judgelib.config.model import Criterion
from judgelib.errors import InputError
from judgelib.judge.reply import Outcome
from judgelib.labels.store import LabelStore
from judgelib.metrics.results import unlabelled_share
from judgelib.questions.check.bars import Bars
from judgelib.questions.check.broken import BrokenRows
from judgelib.questions.check.checked_file import CheckedFile
from judgelib.questions.check.deciding import decide
from judgelib.questions.check.figures import Inputs, not_applicable_share
from judgelib.questions.check.inputs import Corrector, moves
from judgelib.questions.check.judging import judge_files
from judgelib.questions.check.outputs import Outputs
from judgelib.questions.check.pairing import pair_rows, require_even_ids, side_by_side
from judgelib.questions.check.results import Check
from judgelib.questions.check.summary import code
from judgelib.questions.query import criteria_asked
from judgelib.store.bucket import Bucket
from judgelib.store.leases import in_use


def check(
    config: Config,
    file: str | Path,
    *,
    min: float | str | None = None,
    baseline: str | Path | None = None,
    max_drop: float | str | None = None,
    criterion: str | None = None,
    id: str | None = None,
    summary: str | Path | None = None,
    out: str | Path | None = None,
    overwrite: bool = False,
    retry_unjudged: bool = False,
) -> list[Check]:
    """Judge a file with no dates, and say whether its true rate meets a bar. Publishes nothing.

    `min` is the least that the rate may be, and `max_drop` the most that it may lie under that of
    `baseline`, whose rows are paired by the column `id`. `summary` gets Markdown, and `out` the
    rows that broke; `overwrite` lets them replace files that no check wrote. Raises Stopped in an
    outage.
    """
    paths = [str(path) for path in (baseline, file) if path is not None]
    outputs = Outputs(config, summary, out, paths, overwrite=overwrite)
    outputs.clear()
    if min is None and max_drop is None:
        raise InputError("Give a bar: --min 0.85, or --baseline FILE --max-drop 0.02.")
    if baseline is None and (max_drop is not None or out):
        raise InputError(f"{'--out' if max_drop is None else '--max-drop'} needs --baseline FILE.")
    names = criteria_asked(config, criterion)
    bars = [Bars.of(name, config.criteria[name], min, max_drop) for name in names]
    if (store := Bucket(config.store)).is_local and not store.exists():
        raise InputError(
            f"There is no store at {store.root}. A check needs the one with the labels."
        )
    session = local_session(config)
    with in_use(session.store), session:
        labels = LabelStore(session.store, config)
        criteria = [_calibrated(config, labels, name) for name in names]
        files = [CheckedFile(config, path, criteria, id) for path in paths]
        pairs = None if baseline is None else pair_rows(*files)
        if pairs is None:
            require_even_ids(files[0])
        checks, broken = [], []
        judged = judge_files(session, files, criteria, retry_unjudged=retry_unjudged)
        for own, bar, (*old, new) in zip(criteria, bars, zip(*judged, strict=True), strict=True):
            corrector = Corrector(config, labels, own)
            if pairs is None:
                checks.append(_decided(own, corrector.alone(new), bar))
                continue
            found = _decided(own, corrector.paired(pairs, old[0], new), bar)
            rows = side_by_side(pairs, old[0].rows, new.rows)
            broken.append(BrokenRows(config, own, rows.filter(moves(own.config)[0])))
            found = replace(found, broken=broken[-1].listed(new.file))
            checks.append(_with_pairs(found, own, rows, new.file))
        outputs.write(checks, (rows for own in broken for rows in own.whole(*files)))
    return checks


def _calibrated(config: Config, labels: LabelStore, name: str) -> ResolvedCriterion:
    criterion = resolve_criterion(config, labels, name, current_judge(config, name))
    if criterion.calibration is None:
        raise InputError(
            f"{name!r} has no calibration that fits judge version {criterion.judge.version} in "
            f"{labels.store.root}, so its rate cannot be corrected. If it has labels, run "
            "`judgelib calibrate CONFIG`. If not, draw some with `judgelib labels sample CONFIG`."
        )
    return criterion


def _decided(criterion: ResolvedCriterion, inputs: Inputs, bars: Bars) -> Check:
    figures, counted = inputs.figures(), inputs.candidate.counted
    decision = decide(inputs, figures, bars)
    main = (bars.most_drop is not None and figures.change) or figures.candidate
    return Check(
        criterion=criterion.name,
        estimate=main.estimate,
        ci_low=main.ci_low,
        ci_high=main.ci_high,
        status=main.status,
        measure="rate" if criterion.config.passing else "mean",
        min=bars.least,
        max_drop=bars.most_drop,
        confidence=inputs.candidate.confidence,
        judge_version=criterion.judge.version,
        n_rows=counted.counts[0].n_rows,
        n_judged=counted.counts[0].n_judged,
        n_unjudged=counted.counts[0].n_unjudged,
        outcomes=counted.outcomes,
        not_applicable=not_applicable_share(inputs.candidate),
        notes=[*_direction(criterion.config), *_notes(inputs)],
        **decision._asdict(),
        **figures._asdict(),
    )


def _with_pairs(
    found: Check, criterion: ResolvedCriterion, pairs: pl.DataFrame, candidate: CheckedFile
) -> Check:
    broke, fixed = moves(criterion.config)
    added = candidate.index.join(pairs, "row", "anti", maintain_order="left")
    lacking = pairs.filter(pl.col("row").is_null(), is_forgotten_before=False)
    is_same = added.is_empty() and pairs["key"].eq_missing(pairs["key_before"]).all()
    same = ["The judge is shown the same texts in both files."] * is_same
    return replace(
        found,
        paired_by=candidate.id_column,
        n_pairs=pairs["row"].count(),
        n_broken=pairs.filter(broke).height,
        n_fixed=pairs.filter(fixed).height,
        only_in_baseline=lacking["id_before"].to_list(),
        only_in_candidate=added.filter(is_forgotten=False)["id"].to_list(),
        notes=[*found.notes, *same],
    )


def _direction(criterion: Criterion) -> Iterator[str]:
    if not criterion.passing:
        worst, *_, best = (f"{code(label)} = {value:g}" for label, value in criterion.scale.items())
        yield f"The mean is on a scale from {worst}, the worst, to {best}, the best."


def _notes(inputs: Inputs) -> Iterator[str]:
    for name, basis in ("candidate", inputs.candidate), ("baseline", inputs.baseline):
        if basis is None:
            continue
        whole, outcomes = basis.counted.counts[0], basis.counted.outcomes
        if lacking := [f"{n:,} {why}" for why, n in outcomes.items() if why != Outcome.JUDGED]:
            yield f"The {name}'s unjudged rows may have failed or passed: {', '.join(lacking)}."
        worth = whole.classes.observed.size if whole.classes else whole.judged
        if worth < 0.9 * whole.n_judged:
            yield (
                f"The {name}'s rows share clusters, ids or texts, so they are worth "
                f"{worth:,.0f} independent ones."
            )
        if share := unlabelled_share(basis):
            yield (
                f"Texts that many rows share, and that have no label, are {share:.0%} of the "
                f"{name}. They widen its interval until a label for each is imported."
            )
