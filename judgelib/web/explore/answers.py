"""The answers to slow questions, each kept for as long as what it rests on is unchanged."""

import time
from collections.abc import Callable, Hashable
from datetime import date

from judgelib.config import Config
from judgelib.dates import Period
from judgelib.labels.shared import SharedLabels
from judgelib.questions.query import Query
from judgelib.questions.slices import Slicing
from judgelib.questions.themes import Themes, themes_on
from judgelib.stats.drop import WEEK
from judgelib.store.bucket import Bucket
from judgelib.store.calibrations import calibration_paths
from judgelib.store.metrics import metrics_files
from judgelib.threads import StillWorking
from judgelib.web.background import ASKING_SECONDS, Background

PATIENCE = 1.5  # seconds; a request may wait for three answers in turn
_KEPT_SECONDS = 600  # since logs expire, and judges move, with nothing published


class Answers:
    """Raises StillWorking until an answer is ready."""

    def __init__(self, config: Config, labels: SharedLabels) -> None:
        self.config, self.store, self._labels = config, Bucket(config.store), labels
        self._background = Background()
        self._awaited: dict[Hashable, tuple[Hashable, float]] = {}  # its state, and until when

    def of[T](self, key: Hashable, work: Callable[[], T], *, doing: str) -> T:
        """For work whose key says all that it rests on."""
        return self._background.answer(key, work, doing=doing, patience=PATIENCE)

    def figures[T](self, question: Hashable, work: Callable[[], T], *, doing: str) -> T:
        """For work that rests on the published days and on the labels.

        Whoever is waiting gets the answer that was begun: else steady labelling would end none.
        """
        for other, (_, until) in self._awaited.copy().items():
            if until < time.monotonic():
                self._awaited.pop(other, None)
        awaited = self._awaited.get(question)
        state = awaited[0] if awaited else self._state()
        self._awaited[question] = state, time.monotonic() + ASKING_SECONDS
        is_awaited = False
        try:
            return self.of((question, state), work, doing=doing)
        except StillWorking:
            is_awaited = True
            raise
        finally:
            if not is_awaited:
                self._awaited.pop(question, None)

    def themes(self, name: str, day: date) -> Themes:
        week = Period(day, day).with_days_before(WEEK)
        files = tuple(file for file, own in metrics_files(self.store).items() if own in week)
        return self.of(
            ("themes", name, day, files),
            lambda: themes_on(Query(self.config, name, Slicing()), day),
            doing="Finding the themes",
        )

    def _state(self) -> Hashable:
        with self._labels.open() as labels:
            revision = labels.revision
        stored = *metrics_files(self.store), *calibration_paths(self.store)[1]
        return hash(stored), revision, time.time() // _KEPT_SECONDS
