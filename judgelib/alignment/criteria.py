"""Finding the judge and the calibration of each criterion, once, at the start of a run."""

from dataclasses import dataclass, replace
from functools import cached_property

from pydantic_core import to_jsonable_python

from judgelib.alignment.judges import current_judge
from judgelib.alignment.trials import calibrated_identity, current_calibration
from judgelib.config import Config
from judgelib.config.criterion import Criterion
from judgelib.config.logs import Logs
from judgelib.config.model import Sample
from judgelib.errors import InputError
from judgelib.judge.prompt import Judge
from judgelib.judge.stored import Identity
from judgelib.labels.store import LabelStore
from judgelib.store.calibrations import Calibration
from judgelib.store.classes import Classes
from judgelib.store.formats import digest, hashed_fields


@dataclass(frozen=True, eq=False)
class ResolvedCriterion:
    """A criterion as one run sees it: with its judge and its calibration."""

    name: str
    config: Criterion
    judge: Judge
    calibration: Calibration | None
    identity: Identity
    logs: Logs
    sample: str | Sample

    @cached_property
    def classes(self) -> Classes | None:
        """No part of `settings`, since a day's stored counts give its figures under any."""
        return Classes.of(self.config)

    @cached_property
    def settings(self) -> str:
        """A digest of the config keys that choose, group and count a day's rows."""
        return self.settings_with(self.config.passing)

    def settings_with(self, passing: list[str]) -> str:
        """What `settings` would be if these labels passed."""
        keys = "id time timezone naive_timezone segments cluster"
        logs = hashed_fields(self.logs, keys, version=None, where=None, derive={}, group=None)
        logs, sample = to_jsonable_python(logs), self.sample
        if isinstance(sample, Sample):
            sample = f"rows={sample.rows} fraction={sample.fraction}"
        # `auto` leaves the calibration itself out, so that a corrected label costs no calls.
        return digest([logs, passing, [sample, sample == "auto" and self.calibration is None]])


def resolve_criteria(
    config: Config, labels: LabelStore, *, uncalibrated: bool, keep_replies: bool = False
) -> list[ResolvedCriterion]:
    """With `uncalibrated`, a criterion may lack a calibration. See `current_calibration`."""
    criteria = []
    for name in config.criteria:
        judge = current_judge(config, name)
        criterion = resolve_criterion(config, labels, name, judge, keep_replies=keep_replies)
        if criterion.calibration is None and not uncalibrated:
            raise InputError(
                f"{name!r} has no calibration that fits judge version {judge.version}. If it has "
                "labels, run `judgelib calibrate CONFIG`. If not, pass --uncalibrated to publish "
                "raw rates, and draw some with `judgelib labels sample CONFIG`."
            )
        criteria.append(criterion)
    return criteria


def resolve_criterion(
    config: Config, labels: LabelStore, name: str, judge: Judge, *, keep_replies: bool = False
) -> ResolvedCriterion:
    identity = calibrated_identity(config, labels, name, judge.version)
    calibration = current_calibration(
        config, labels, name, judge, identity, keep_replies=keep_replies
    )
    if calibration and not identity.models:  # a random sample, about to be first used
        identity = replace(identity, models=tuple(calibration.models))
    return ResolvedCriterion(
        name, config.criteria[name], judge, calibration, identity, config.logs, config.sample
    )
