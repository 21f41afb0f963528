"""One criterion's published days, and the judges that they were published with."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import date
from functools import cached_property
from itertools import groupby, pairwise

from judgelib.alignment.criteria import ResolvedCriterion, resolve_criterion
from judgelib.alignment.judges import current_judge, identity_of, load_judge_for
from judgelib.config import Config
from judgelib.config.logs import Logs
from judgelib.dates import Period
from judgelib.errors import InputError
from judgelib.judge.prompt import Judge
from judgelib.labels.records import span
from judgelib.labels.store import LabelStore
from judgelib.logs.index import KEPT
from judgelib.questions.unanswered import NoRows, OtherConfig, SeveralJudges
from judgelib.store import metrics
from judgelib.store.bucket import Bucket
from judgelib.store.calibrations import load_calibration
from judgelib.store.day_counts import DayCounts
from judgelib.store.formats import DamagedFile
from judgelib.store.layout import judge_path
from judgelib.store.metrics import Basis
from judgelib.threads import map_ahead


class PublishedDays:
    """It reads each day, and finds each judge, once."""

    def __init__(
        self,
        config: Config,
        name: str,
        logs: Logs,
        labels: LabelStore | None,
        resolved: Sequence[ResolvedCriterion],
    ) -> None:
        """Labels are put in the segments of `logs`, which need not be the config's."""
        self.config, self._own_config = config.model_copy(update={"logs": logs}), config
        self.name, self._store = name, Bucket(config.store)
        if labels:
            self._labels = labels
        self._published: dict[date, Basis | None] = {}
        self._criteria = {criterion.judge.version: criterion for criterion in resolved}

    def published(self, period: Period) -> list[Basis]:
        """Of each day that has figures, oldest first, with the segments that it was given."""
        days = sorted(day for day in self._days if day in period)
        unread = [day for day in days if day not in self._published]
        found = map_ahead(self._read, unread, self._store.reads_at_once)
        self._published.update(zip(unread, found, strict=True))
        return list(filter(None, map(self._published.get, days)))

    def days(self, period: Period) -> list[DayCounts]:
        """The published days' counts. Refuses a period with none, or with several judges."""
        days = [basis.counted for basis in self.published(period)]
        if not days:
            raise NoRows(
                f"{self.name!r} is not published for {span(period.first, period.last)}. Judge it "
                "with `judgelib run` or `judgelib backfill`."
            )
        runs = [list(own) for _, own in groupby(days, lambda day: day.version)]
        if runs[1:]:
            judges = "; ".join(f"{r[0].version} for {span(r[0].day, r[-1].day)}" for r in runs)
            raise SeveralJudges(
                f"{self.name!r} was judged by more than one version: {judges}. Ask about each "
                "apart, or backfill the period."
            )
        if changed := [b.day for a, b in pairwise(days) if a.sql.get(KEPT) != b.sql.get(KEPT)]:
            raise OtherConfig(
                f"From {changed[0]}, {self.name!r} counts other traffic, since logs.where or "
                "logs.group changed. Ask about each part apart, or backfill the period."
            )
        return days

    def criterion(self, version: str) -> ResolvedCriterion:
        """With that judge, which need not be the config's, and today's labels."""
        if version not in self._criteria:
            self._criteria[version] = self._resolve(version)
        return self._criteria[version]

    def judge(self, version: str) -> Judge:
        if not (judge := load_judge_for(self.config, self.name, version)):
            raise DamagedFile(f"{self._store.locate(judge_path(version))} is missing. Restore it.")
        return judge

    @cached_property
    def _labels(self) -> LabelStore:
        return LabelStore(self._store, self._own_config)

    @cached_property
    def _days(self) -> list[date]:
        return metrics.published_days(self._store)

    def _resolve(self, version: str) -> ResolvedCriterion:
        config, name, judge = self.config, self.name, self.judge(version)
        if set(judge.labels) != set(config.criteria[name].labels):
            raise OtherConfig(
                f"Version {version} of {name!r} gave other labels than the config has: "
                f"{', '.join(judge.labels)}. Backfill its days, or read their published metrics."
            )
        with suppress(InputError):
            found = resolve_criterion(config, self._labels, name, judge)
            if found.calibration or version == current_judge(self._own_config, name).version:
                return found
        # An earlier judge may not fit today's labels. It keeps those that it was published with.
        days = filter(None, map(self._published.get, sorted(self._published, reverse=True)))
        test = next((day.test for day in days if day.counted.version == version), None)
        criterion = config.criteria[name]
        calibration = load_calibration(self._store, name, test.calibration_id) if test else None
        if calibration and (
            calibration.passing != criterion.upper_side
            or list(calibration.not_applicable) != criterion.not_applicable
            or self._labels.retired_before(name)
        ):
            calibration = None
        identity = identity_of(self._store, name, version)
        return ResolvedCriterion(
            name, criterion, judge, calibration, identity, config.logs, config.sample
        )

    def _read(self, day: date) -> Basis | None:
        current = metrics.read_current(self._store, day, self.name)
        return current.publication.basis if current else None
