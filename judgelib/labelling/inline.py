"""Inline mode: which items may show the judge's verdict, and the running agreement."""

from collections.abc import Sequence

from judgelib.alignment.judges import current_judge
from judgelib.alignment.judging import judge_items
from judgelib.alignment.scores import Score, score
from judgelib.config import Config
from judgelib.errors import InputError
from judgelib.judge.prompt import Judge
from judgelib.judge.reply import Verdict
from judgelib.labels.draws import dev_weights
from judgelib.labels.held_out import HeldOut
from judgelib.labels.items import ItemView
from judgelib.labels.records import SPLITS, Item
from judgelib.labels.splits import OPEN_SPLITS, falls_to_test
from judgelib.labels.store import LabelStore


class InlineVerdicts:
    """The judge's verdicts for the labelling page, kept away from held-out items."""

    def __init__(
        self,
        config: Config,
        label_store: LabelStore,
        views: dict[str, ItemView],
        held_out: dict[str, HeldOut],
    ) -> None:
        self._held_out = held_out
        self._config, self._labels, self._views = config, label_store, views
        settings = config.inline
        self.criteria = list(settings.criteria or config.criteria) if settings.enabled else []
        self._judges: dict[str, Judge] = {}
        self._verdicts: dict[str, dict[str, str | None]] = {name: {} for name in self.criteria}

    def allowed_splits(self, item: Item) -> tuple[str, ...]:
        """Where a new item may go. With verdicts on show, a hash holds some back for test."""
        if not self.criteria:
            return SPLITS
        keys = next(iter(self._views.values())).known_keys(item)
        return ("test",) if falls_to_test(item.id, keys) else OPEN_SPLITS

    def may_show(self, name: str, item: Item) -> bool:
        """Never for an item that any criterion holds out, or is due to."""
        if name not in self.criteria:
            return False
        for other, view in self._views.items():
            keys, key_splits = view.known_keys(item), self._labels.key_splits(other)
            if self._held_out[other].covers(item, keys):
                return False
            assignment = self._labels.assignments(other).get(item.id)
            splits = [key_splits[key] for key in keys if key in key_splits]
            splits += [assignment.split] if assignment else []
            if "test" in (splits or self.allowed_splits(item)):
                return False
        return True

    def look_up(self, name: str, items: Sequence[Item], *, call: bool) -> list[Verdict | None]:
        """Safe outside the session's lock, since it does not touch the label store."""
        if name not in self._judges:
            try:
                self._judges[name] = current_judge(self._config, name)
            except InputError:  # no examples are pinned yet, so there is no judge
                return [None] * len(items)
        requests = [(self._judges[name], item) for item in items]
        verdicts = judge_items(self._config, requests, call=call).verdicts
        for item, verdict in zip(items, verdicts, strict=True):
            self._verdicts[name][item.id] = verdict.label if verdict else None
        return verdicts

    def agreement(self, name: str) -> Score | None:
        """The judge against the train and dev labels, wherever its verdict is cached."""
        if name not in self.criteria:
            return None
        criterion, verdicts = self._config.criteria[name], self._verdicts[name]
        human = {
            id_: label
            for id_, (split, label, _) in self._labels.item_states(name, criterion).items()
            if label and split in OPEN_SPLITS
        }
        if unknown := [self._labels.items[id_] for id_ in human if id_ not in verdicts]:
            self.look_up(name, unknown, call=False)
        judged = {id_: label for id_ in human if (label := verdicts.get(id_))}
        weights = dev_weights(self._labels, name, criterion)
        return score(human, judged, weights, criterion, self._config.statistics.confidence)

    def forget_misses(self) -> None:
        """After a run of the judge, which may have cached what was missing."""
        for name, verdicts in self._verdicts.items():
            self._verdicts[name] = {id_: label for id_, label in list(verdicts.items()) if label}
