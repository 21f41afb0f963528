"""Reporting on one store, for a command or for all the threads of a server."""

import threading
from collections.abc import Hashable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace

from judgelib.alignment.adopting import Adoption, adoption
from judgelib.alignment.configured import ConfigJudges, last_published
from judgelib.alignment.dev_split import DevSplit
from judgelib.alignment.history import History, StoredRun
from judgelib.alignment.report_building import Reporter, Window
from judgelib.alignment.report_types import AlignmentReport, DevItem
from judgelib.config import Config
from judgelib.labels.items import ItemView
from judgelib.labels.records import Item
from judgelib.labels.shared import SharedLabels
from judgelib.labels.store import LabelStore
from judgelib.store.bucket import Bucket

_Texts = dict[tuple[str, str], tuple[Item, str]]  # by criterion and id


class Reports:
    """Calls and writes nothing. A server gives its `shared` labels, and follows the config file."""

    def __init__(self, config: Config, shared: SharedLabels | None = None) -> None:
        self._config, self._shared, self._store = config, shared, Bucket(config.store)
        self._history, self._lock = History(self._store), threading.Lock()
        self._views = {name: ItemView(config, name) for name in config.criteria}
        self._splits = {name: DevSplit(config, name, self._history) for name in config.criteria}
        self._texts: _Texts = {}  # of the last report, since the next is mostly the same
        self._adoptions: dict[Hashable, Adoption] = {}

    def find(self, version: str) -> str:
        """A version's whole name."""
        with self._lock:
            self._history.refresh()
            return self._history.find(version).prompt_version

    def report(
        self,
        version: str | None = None,
        baseline: str | None = None,
        window: Window = lambda *_: slice(None),
    ) -> AlignmentReport:
        """A version (by default the last to run) beside a baseline (the one it was made from)."""
        config, history = self._config, self._history
        configured = ConfigJudges(config, reread=self._shared is not None)
        published = last_published(self._store, config.criteria)
        with self._lock:
            history.refresh()
            run, other = (
                history.find(v) if v else None for v in (version or history.latest, baseline)
            )
            to_adopt = self._adoption(configured, run) if run else None
            with self._open_labels() as labels:
                for split in self._splits.values():
                    split.refresh(labels)
                reporter = Reporter(labels, history, self._splits, configured, published, window)
                report, items = reporter.report(run, other, to_adopt), labels.items
        # Rendering may be slow, so it is left until nobody waits for the labels.
        texts: _Texts = {}
        for name, own in report.lists():
            own[:] = [self._readable(name, each, items[each.instance_id], texts) for each in own]
        self._texts = texts
        return report

    def _open_labels(self) -> AbstractContextManager[LabelStore]:
        if self._shared:
            return self._shared.open()
        return nullcontext(LabelStore(self._store, self._config))

    def _adoption(self, configured: ConfigJudges, run: StoredRun) -> Adoption | None:
        if configured.problem or not (others := configured.others_in(run)):
            return None
        config, judges = configured.config, configured.judges
        versions = (judge.version for judge in judges.values())
        key = run.prompt_version, config.file and config.file.source, *versions
        if key not in self._adoptions:
            self._adoptions[key] = adoption(config, {n: run.judges[n] for n in others}, judges)
        return self._adoptions[key]

    def _readable[T: DevItem](self, name: str, shown: T, item: Item, texts: _Texts) -> T:
        view, key = self._views[name], (name, item.id)
        kept = texts.get(key) or self._texts.get(key)
        texts[key] = kept = kept if kept and kept[0] == item else (item, view.text_to_read(item))
        # A reasoning may be older than `redact`.
        said = {
            key: text for key, text in vars(shown).items() if key.endswith("reasoning") and text
        }
        reasonings = {key: view.redacted(text) for key, text in said.items()}
        return replace(shown, text=kept[1], **reasonings)  # type: ignore[arg-type]
