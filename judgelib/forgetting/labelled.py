"""What the label store and its judges know of the rows to forget, and who takes over from them."""

import dataclasses
from contextlib import suppress
from dataclasses import dataclass, field
from typing import get_args

from msgspec.structs import replace

from judgelib.alignment.judges import current_judge
from judgelib.config import Config
from judgelib.config.redact import Kind
from judgelib.errors import InputError
from judgelib.forgetting.edits import Files
from judgelib.judge.prompt import Judge
from judgelib.labels.erasing import items_in
from judgelib.labels.examples import Pin, current_pin
from judgelib.labels.journal import JournalFile
from judgelib.labels.records import Item, LabelChange, Link
from judgelib.labels.store import LabelStore
from judgelib.redaction.redactor import rule_names, sealed
from judgelib.store import layout
from judgelib.store.calibrations import Calibration, calibration_paths
from judgelib.store.forgotten import ForgottenIds

_NEW_VERSION = "it loses a few-shot example, and so is a new judge version"
_FEWER_LABELS = "its calibration rests on erased labels, which stop counting"


@dataclass
class Labelled:
    """The rows to forget, wherever they were labelled or shown."""

    items: list[Item] = field(default_factory=list)  # in every form that they have had
    pinned: list[Item] = field(default_factory=list)
    other_pinned: list[Item] = field(default_factory=list)  # the examples that stay
    sighted: set[str] = field(default_factory=set)  # whose verdict the labelling page showed
    trial_keys: set[bytes] = field(default_factory=set)
    to_calibrate: dict[str, str] = field(default_factory=dict)


def known_judges(config: Config, files: Files) -> dict[str, Judge]:
    """By version. The config's may have replies and no record, if their first run was killed."""
    judges = {judge.version: judge for judge in _current_judges(config).values()}
    rules = rule_names(config.redact)
    # A record has only a pattern's digest. Without the pattern, texts that it matched go unclaimed.
    unsealed = dict(zip(sealed(rules), rules, strict=True)) | {k: k for k in get_args(Kind)}
    for path, judge in files.records(layout.JUDGES, Judge):
        own = tuple(unsealed[rule] for rule in judge.redact if rule in unsealed)
        judges[layout.judge_version(path)] = dataclasses.replace(judge, redact=own)
    return judges


def find_labelled(config: Config, files: Files, ids: ForgottenIds) -> Labelled:
    found, current = Labelled(), _current_judges(config)
    for _, file in files.records(layout.LABEL_JOURNAL, JournalFile):
        for change in file.changes:
            found.items += [item for item in items_in(change) if item.id in ids]
            found.sighted.update(id_ for id_ in change.shown_inline if id_ in ids)
    for _, pin in files.records(layout.PINS, Pin):
        found.pinned += [item for item, _ in pin.examples if item.id in ids]
        found.other_pinned += [item for item, _ in pin.without(ids).examples]
    for _, calibration in files.records(calibration_paths(files.store)[0], Calibration):
        keys = {bytes.fromhex(trial.key) for trial in calibration.trials if trial.id in ids}
        found.trial_keys |= keys
        judge = current.get(calibration.criterion)
        if keys and judge and judge.version == calibration.version:
            found.to_calibrate[calibration.criterion] = _FEWER_LABELS
    for name in current:
        pinned = current_pin(files.store, name, config.criteria[name])
        if pinned and any(item.id in ids for item, _ in pinned.examples):
            found.to_calibrate[name] = _NEW_VERSION
    return found


def hand_over(labels: LabelStore, ids: ForgottenIds) -> None:
    """A drawn row that took its label from a forgotten one, which had its text, keeps that label.

    Leaving such rows out would thin the draw of its commonest texts. Notes are not handed over.
    """
    change, heirs = LabelChange(), dict[tuple[str, Link], Link]()
    for draw in (draw for draw in labels.draws.values() if draw.audit):
        rows = list(draw.rows)
        for place, row in enumerate(rows):
            if (link := row.same_as) and link.id in ids and row.item.id not in ids:
                own = Link(draw.audit, row.item.id)
                heir = heirs.setdefault((draw.criterion, link), own)
                rows[place] = replace(row, same_as=None if heir == own else heir)
                if heir == own:
                    counted = labels.counted(draw.criterion, link.id, link.audit, row.sighting)
                    change.votes += [
                        replace(vote, id=own.id, audit=own.audit, note="", cast_at=at)
                        for at, vote in counted
                    ]
        if rows != draw.rows:
            change.draws.append(replace(draw, rows=rows))
    labels.record(change)


def _current_judges(config: Config) -> dict[str, Judge]:
    judges = {}
    for name in config.criteria:
        with suppress(InputError):  # no examples are pinned yet
            judges[name] = current_judge(config, name)
    return judges
