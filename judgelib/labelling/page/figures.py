"""The figures beside the labelling page. They are asked for after a trace shows, never before."""

import time
from collections import Counter
from concurrent.futures import Future
from dataclasses import dataclass, field

from judgelib.config import Config
from judgelib.labelling.drawing.forecast import Forecast
from judgelib.labelling.drawing.stream import DrawnStream
from judgelib.labelling.page.kappa import Agreement, RunningKappa
from judgelib.labels.shared import SharedLabels
from judgelib.labels.store import LabelStore
from judgelib.threads import StillWorking, in_thread

FRESH_SECONDS = 600.0  # after which a forecast is redone even with no new label
_REST = 4  # a forecast is followed by so many times its own CPU time without one


@dataclass
class PageFigures:
    """One person's count, with the forecasts of the drawn stream or else the plain labels."""

    own: int  # traces
    forecasts: list[Forecast] = field(default_factory=list)
    counts: dict[str, dict[str, int]] = field(default_factory=dict)  # by criterion, then kind
    scores: dict[str, Agreement] = field(default_factory=dict)
    is_working: bool = False  # so ask again


class FigureKeeper:
    """Works out the figures, and keeps the slow ones until newer ones are ready."""

    def __init__(self, config: Config, shared: SharedLabels, stream: DrawnStream) -> None:
        self._config, self._shared, self._stream = config, shared, stream
        self._kappa, self._forecasts = RunningKappa(config, shared), _Forecasts(stream)

    def drawn(self, annotator: str) -> PageFigures:
        with self._shared.open(refresh=False) as labels:
            figures = PageFigures(self._stream.labelled_by(labels, annotator))
            figures.forecasts, figures.is_working = self._forecasts.latest(labels.revision)
        return figures

    def plain(self, annotator: str) -> PageFigures:
        with self._shared.open(refresh=False) as labels:
            votes = [labels.votes(name) for name in self._config.criteria]
            figures = PageFigures(sum(any(v.by(annotator, i) for v in votes) for i in labels.items))
            figures.counts = {name: self._counts(labels, name) for name in self._config.criteria}
        try:
            figures.scores = self._kappa.scores()
        except StillWorking:
            figures.scores, figures.is_working = self._kappa.last, True
        return figures

    def _counts(self, labels: LabelStore, name: str) -> dict[str, int]:
        """Passes, fails, and each label that is neither."""
        criterion = self._config.criteria[name]
        given = Counter(state.label for state in labels.item_states(name, criterion).values())
        counts = dict.fromkeys(("pass", "fail") if criterion.passing else (), 0)
        for label in criterion.labels:
            kind = criterion.side_of(label) or label
            counts[kind] = counts.get(kind, 0) + given[label]
        return counts


class _Forecasts:
    """The last forecasts, which are redone in the background, and seldom if they are slow."""

    def __init__(self, stream: DrawnStream) -> None:
        self._stream = stream
        self._last: list[Forecast] = []
        self._work: Future[None] | None = None
        self._revision, self._rest_until, self._fresh_until = -1, 0.0, 0.0

    def latest(self, revision: int) -> tuple[list[Forecast], bool]:
        """And whether newer ones are on their way."""
        if self._work and self._work.done():
            work, self._work = self._work, None
            work.result()
        now = time.monotonic()
        is_stale = revision != self._revision or now > self._fresh_until
        if is_stale and now >= self._rest_until and not self._work:
            self._revision, self._work = revision, in_thread(self._work_out)
        return self._last, is_stale or bool(self._work)

    def _work_out(self) -> None:
        started = time.thread_time()
        try:
            self._last = self._stream.forecasts()
        finally:
            now = time.monotonic()
            self._rest_until = now + _REST * (time.thread_time() - started)
            self._fresh_until = now + FRESH_SECONDS
