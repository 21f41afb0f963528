"""Inline mode: the judge's agreement with the dev labels, as `align` would give it now."""

from contextlib import suppress
from functools import partial
from typing import NamedTuple

from judgelib.alignment.judges import identity_of
from judgelib.alignment.judging import judge_items
from judgelib.alignment.scores import Score, score
from judgelib.config import Config
from judgelib.errors import InputError
from judgelib.judge.prompt import Judge, content_key
from judgelib.judge.stored import Identity, StoredReplies
from judgelib.labelling.page.inline import inline_criteria, judge_now
from judgelib.labels.draws import dev_weights
from judgelib.labels.records import Item
from judgelib.labels.shared import SharedLabels
from judgelib.labels.store import LabelStore
from judgelib.store.bucket import Bucket, Entry
from judgelib.store.cache import GOLD
from judgelib.threads import OneAtATime, wait_for


class _DevLabels(NamedTuple):
    items: list[Item]
    labels: dict[str, str]
    weights: dict[str, float]
    tied: int


class Agreement(NamedTuple):
    """The judge's score on dev, and how many items are left out of it because their votes tie."""

    score: Score
    tied: int


class RunningKappa:
    """It follows the labels, the cache and the config's judge, whoever changes them."""

    def __init__(self, config: Config, shared: SharedLabels) -> None:
        self._config, self._shared, self._store = config, shared, Bucket(config.store)
        self._cached: dict[str, _CachedLabels] = {}
        self._scoring = OneAtATime[dict[str, Agreement]]()
        self.last: dict[str, Agreement] = {}

    def scores(self) -> dict[str, Agreement]:
        """By criterion. Raises StillWorking until they are worked out."""
        if not (names := inline_criteria(self._config)):
            return {}
        with self._shared.open() as labels:
            dev = {name: self._dev_labels(labels, name) for name in names}
        key = hash(tuple((frozenset(own.labels.items()), own.tied) for own in dev.values()))

        def work() -> dict[str, Agreement]:
            return {name: Agreement(self._score(name, own), own.tied) for name, own in dev.items()}

        self.last = wait_for(partial(self._scoring.result, key, work))
        return self.last

    def _dev_labels(self, labels: LabelStore, name: str) -> _DevLabels:
        criterion = self._config.criteria[name]
        states = labels.item_states(name, criterion).items()
        given = {id_: state.label for id_, state in states if state.label and state.split == "dev"}
        items = [labels.items[id_] for id_ in given]
        tied = sum(state.split == "dev" and not state.label for _, state in states)
        return _DevLabels(items, given, dev_weights(labels, name, criterion), tied)

    def _score(self, name: str, dev: _DevLabels) -> Score:
        judge = judge_now(self._config, name)
        verdicts = self._cache_of(name, judge).labels(dev.items) if judge else {}
        judged = {id_: label for id_, label in verdicts.items() if label}
        criterion, confidence = self._config.criteria[name], self._config.statistics.confidence
        return score(dev.labels, judged, dev.weights, criterion, confidence)

    def _cache_of(self, name: str, judge: Judge) -> _CachedLabels:
        identity, known = identity_of(self._store, name, judge.version), self._cached.get(name)
        if not known or (known.judge.version, known.identity) != (judge.version, identity):
            self._cached[name] = _CachedLabels(self._config, judge, identity)
        return self._cached[name]


class _CachedLabels:
    """One judge's cached labels. An item is rendered, and looked for in its day, only once."""

    def __init__(self, config: Config, judge: Judge, identity: Identity) -> None:
        self._config, self.judge, self.identity = config, judge, identity
        self._replies = StoredReplies(Bucket(config.store), judge, identity)
        self._files: list[Entry] = []
        self._met: dict[str, Item] = {}
        self._keys: dict[str, bytes | None] = {}
        self._labels: dict[bytes | None, str | None] = {}

    def labels(self, items: list[Item]) -> dict[str, str | None]:
        if (files := self._replies.cache.files(GOLD)) != self._files:
            if missing := [key for key, label in self._labels.items() if key and not label]:
                found = self._replies.find(GOLD, missing)
                self._labels.update(found.select("key", "label").iter_rows())
            self._files = files
        new = [item for item in items if self._met.get(item.id) is not item]
        self._keys |= {item.id: self._key(item) for item in new}
        if requests := [(self.judge, item) for item in new if self._keys[item.id]]:
            identities = {self.judge.version: self.identity}
            result = judge_items(self._config, requests, call=False, identities=identities)
            for (_, item), verdict in zip(requests, result.verdicts, strict=True):
                self._labels[self._keys[item.id]] = verdict.label if verdict else None
        self._met |= {item.id: item for item in new}
        return {item.id: self._labels.get(self._keys[item.id]) for item in items}

    def _key(self, item: Item) -> bytes | None:
        with suppress(InputError):
            if text := self.judge.render_item(item.fields):
                return content_key(text)
        return None
