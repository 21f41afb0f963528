"""The held-out labels with one judge's verdicts on them, which are its calibration."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, date, datetime
from functools import cache
from itertools import chain, takewhile
from statistics import fmean
from typing import NamedTuple

from judgelib import gate
from judgelib.alignment.judges import identity_of
from judgelib.alignment.judging import judge_items
from judgelib.calibration.calibrator import Calibrator, Span
from judgelib.calibration.sources import StoredSources
from judgelib.calibration.weighing import Sources
from judgelib.config import Config
from judgelib.errors import InputError
from judgelib.judge.prompt import Judge, content_key
from judgelib.judge.reply import PARSER_VERSION, Verdict
from judgelib.judge.stored import Identity
from judgelib.labels.draws import DrawnLabel, draw_numbers, drawn_labels
from judgelib.labels.fields import segments_of
from judgelib.labels.items import item_day
from judgelib.labels.records import Item
from judgelib.labels.splits import OPEN_SPLITS
from judgelib.labels.store import LabelStore
from judgelib.logs.items import is_trace
from judgelib.store.calibrations import Calibration, Drawn, Trial, latest_calibration, usual_models
from judgelib.store.classes import Classes

_NAMING_LABELS = 20


class HeldOutLabel(NamedTuple):
    """A label that no judge was tuned on, as a trial that may still lack its verdict."""

    item: Item
    trial: Trial


def calibrated_identity(
    config: Config, label_store: LabelStore, name: str, version: str
) -> Identity:
    """Until drawn labels are first used, the newest of them say which model the judge is."""
    identity = identity_of(label_store.store, name, version)
    if identity.models:
        return identity
    rows = chain(*drawn_labels(label_store, name, config.criteria[name]))
    named = sorted(
        (row.item.day or date.min, row.verdict.model or "")
        for row in rows
        if row.verdict and row.verdict.version == version
    )
    since = named[-_NAMING_LABELS:][0][0] if named else date.min
    return replace(identity, models=tuple(usual_models(m for day, m in named if day >= since)))


def held_out(
    config: Config, label_store: LabelStore, name: str, judge: Judge, identity: Identity
) -> tuple[list[HeldOutLabel], list[list[HeldOutLabel]]]:
    """The test split, and each draw as far as it is labelled."""
    criterion, assignments = config.criteria[name], label_store.assignments(name)

    def hold(item: Item, label: str | None, **fields: object) -> HeldOutLabel:
        if is_trace(item.fields) and not config.logs.group:
            raise InputError(
                f"The labels of {name!r} are of whole traces, and logs.group is no longer set. "
                "Set it again, or give the criterion a new name."
            )
        segments = segments_of(item, config.logs)
        trial = Trial(
            item.id, _key(judge, item), label, None, None, segments, item_day(config, item)
        )
        return HeldOutLabel(item, replace(trial, **fields))  # type: ignore[arg-type]

    labelled = label_store.labelled_items(name, criterion, "test")
    sizes = Counter(key for test in labelled for key in assignments[test.item.id].keys)
    tests = [
        hold(
            item,
            label,
            labelled_on=label_store.labelled_on(name, item.id),
            family=max(assignments[item.id].keys, key=sizes.__getitem__, default=None),
        )
        for item, label, _ in labelled
    ]

    aimed_ids = [draw.aim and draw.id for draw in label_store.draws_for(name, "test")]

    def hold_drawn(row: DrawnLabel, draw: int) -> HeldOutLabel:
        drawn = Drawn(row.weight, row.day_rows, draw, row.is_repeat)
        aimed = {aimed_ids[draw]: row.weight} if aimed_ids[draw] and row.weight else {}
        held = hold(row.item, row.label, id=row.logged_id or row.item.id, drawn=drawn, aimed=aimed)
        version, label, model = row.verdict or ("", None, None)
        if version != judge.version or identity.other_periods or identity.is_other_model(model):
            return held
        return held._replace(trial=replace(held.trial, judge=label, model=model))

    numbers = draw_numbers(label_store, name)
    every = zip(numbers, drawn_labels(label_store, name, criterion), strict=True)
    draws = [[hold_drawn(row, number) for row in draw] for number, draw in every]
    return tests, draws


def calibration_of(
    config: Config,
    name: str,
    judge: Judge,
    tests: Sequence[HeldOutLabel],
    draws: Sequence[Sequence[HeldOutLabel]],
    verdicts: Mapping[str, Verdict],
) -> Calibration:
    """From the verdicts by key. A draw counts up to its first row that the judge has not seen."""

    def is_asked(held: HeldOutLabel) -> bool:
        return bool(held.trial.judge) or held.trial.key in verdicts

    # A row that two draws chose is one label, with both weights.
    drawn: dict[object, Trial] = {}
    counted = [held for draw in draws for held in takewhile(is_asked, draw)]
    for _, trial in counted:
        if (earlier := drawn.get(row := (trial.id, trial.day))) and earlier.drawn and trial.drawn:
            both = earlier.drawn._replace(weight=earlier.drawn.weight + trial.drawn.weight)
            human, aimed = trial.human or earlier.human, earlier.aimed | trial.aimed
            trial = replace(trial, drawn=both, human=human, aimed=aimed)
        drawn[row] = trial
    keys = {trial.key for trial in drawn.values()}
    imported = [held.trial for held in tests if is_asked(held) and held.trial.key not in keys]
    replies = [(t, verdicts.get(t.key, Verdict(""))) for t in (*imported, *drawn.values())]
    trials = [
        t if t.judge else replace(t, judge=reply.label, model=reply.model) for t, reply in replies
    ]
    return Calibration(
        name,
        judge.version,
        config.criteria[name].upper_side,
        trials,
        datetime.now(UTC),
        fmean([reply.output_tokens or 0 for _, reply in replies] or [0]),
        PARSER_VERSION,
        waiting=sum(not is_asked(held) for held in tests) + sum(map(len, draws)) - len(counted),
        classes=Classes.of(config.criteria[name]),
    )


def current_calibration(
    config: Config,
    label_store: LabelStore,
    name: str,
    judge: Judge,
    identity: Identity,
    *,
    keep_replies: bool = False,
) -> Calibration | None:
    """The version's stored verdicts, against today's labels and `passing`. Calls nothing.

    Test items need `calibrate`. Drawn rows were judged with their day, so they need it only after
    a change of judge. `keep_replies` copies their replies to where labelled items' are kept.
    """
    stored = latest_calibration(label_store.store, name, judge.version)
    tests, draws = held_out(config, label_store, name, judge, identity)
    tried = {trial.key: trial for trial in stored.trials} if stored else {}
    sought, verdicts = list(chain(*draws)), {}
    if stored and stored.parser_version != PARSER_VERSION:  # test and traffic must be read alike
        sought += [held for held in tests if held.trial.key in tried]
    else:
        verdicts = {key: Verdict("", t.judge, model=t.model) for key, t in tried.items()}
    if sought:
        found = judge_items(
            config,
            [(judge, held.item) for held in sought],
            call=False,
            keep=keep_replies,
            identities={judge.version: identity},
        )
        verdicts |= {held.trial.key: v for held, v in zip(sought, found.verdicts, strict=True) if v}

    ids = {trial.id for trial in tried.values() if not trial.drawn}
    tested = [held for held in tests if held.item.id in ids]
    if gate.is_partial(sum(held.trial.key not in verdicts for held in tested), len(tested)):
        return None  # its items or replies now read otherwise
    calibration = calibration_of(config, name, judge, tests, draws, verdicts)
    if stored:
        calibration = replace(
            calibration, measured_at=stored.measured_at, output_tokens=stored.output_tokens
        )
    if calibration.is_usable:
        return calibration
    if tested:
        lack = (
            f"With today's labels and `passing`, the calibration of {name!r} lacks passes or fails"
        )
        if not config.criteria[name].passing:
            side = ", ".join(calibration.passing)
            lack = f"The calibration of {name!r} needs labels both among {side} and among the rest"
        raise InputError(
            f"{lack}. Draw labels with `judgelib labels sample`, or import more test labels and "
            "run `judgelib calibrate`."
        )
    return None


def calibrator_for(
    config: Config,
    label_store: LabelStore,
    judge: Judge,
    calibration: Calibration,
    sources: Sources | None = None,
    span: Span | None = None,
) -> Calibrator:
    store, name = label_store.store, calibration.criterion
    sources = sources or StoredSources(
        store, calibration, calibrated_identity(config, label_store, name, judge.version)
    )
    texts = cache(lambda: _text_labels(config, label_store, name, judge))  # most days need none

    def votes(key: str) -> list[str]:
        return texts().get(key, [])

    def passes(key: str) -> float | None:
        return fmean(label in calibration.passing for label in votes(key)) if votes(key) else None

    return Calibrator(calibration, config.statistics, sources, passes, span, votes)


def _text_labels(
    config: Config, label_store: LabelStore, name: str, judge: Judge
) -> dict[str, list[str]]:
    """What people said of each text, in any split or draw."""
    criterion = config.criteria[name]
    labelled = [
        (item, label)
        for split in (*OPEN_SPLITS, "test")
        for item, label, _ in label_store.labelled_items(name, criterion, split)
    ]
    labelled += [
        (row.item, row.label)
        for row in chain(*drawn_labels(label_store, name, criterion))
        if row.label and not row.is_repeat
    ]
    votes: defaultdict[str, list[str]] = defaultdict(list)
    for item, label in labelled:
        with suppress(InputError):  # a train or dev item that today's template does not fit
            votes[_key(judge, item)].append(label)
    return votes


def _key(judge: Judge, item: Item) -> str:
    return content_key(judge.render_item(item.fields) or "").hex()
