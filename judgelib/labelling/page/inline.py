"""Inline mode: the judge's verdict on the trace that is on a screen."""

import time
from concurrent.futures import wait
from functools import partial

from judgelib.alignment.configured import ConfigJudges
from judgelib.alignment.judges import current_judge, identity_of
from judgelib.alignment.judging import judge_items
from judgelib.config import Config
from judgelib.errors import InputError
from judgelib.judge.prompt import Judge
from judgelib.judge.reply import Verdict
from judgelib.labels.records import Item
from judgelib.store.bucket import Bucket
from judgelib.threads import OneAtATime

GRACE_SECONDS = 5.0  # for the calls in flight when the server stops
_MISS_SECONDS = 60.0  # a trace that waits for its call is not looked up again so soon


def inline_criteria(config: Config) -> list[str]:
    return list(config.inline.criteria or config.criteria) if config.inline.enabled else []


def judge_now(config: Config, name: str) -> Judge | None:
    """The one that `align` would run, even if the config's file has been edited since it was read.

    None while `few_shot` has no examples pinned.
    """
    return ConfigJudges(config, reread=True).judges.get(name) or _served_judge(config, name)


def _served_judge(config: Config, name: str) -> Judge | None:
    try:
        return current_judge(config, name)
    except InputError:
        return None


class InlineVerdicts:
    """A criterion has one call in flight at most, and cached verdicts never wait for it."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self._looking = OneAtATime[Verdict | None]()
        self._calling = {name: OneAtATime[Verdict | None]() for name in config.criteria}
        self._missed_at: dict[tuple[str, str], float] = {}

    def verdict(self, name: str, item: Item) -> Verdict | None:
        """Raises StillWorking until there is an answer."""
        if (judge := judge_now(self._config, name)) is None:
            return None
        key, ask = (judge.version, item.id), partial(self._ask, name, judge, item)
        since = time.monotonic() - _MISS_SECONDS
        self._missed_at = {key: at for key, at in list(self._missed_at.items()) if at > since}
        if key not in self._missed_at:
            verdict = self._looking.result(key, partial(ask, call=False))
            if verdict or not self._may_call(name, judge):
                return verdict
            self._missed_at[key] = time.monotonic()
        verdict = self._calling[name].result(key, partial(ask, call=True))
        self._missed_at.pop(key, None)
        return verdict

    def close(self) -> None:
        """Give the calls in flight time to be stored."""
        wait([call for own in self._calling.values() if (call := own.running)], GRACE_SECONDS)

    def _may_call(self, name: str, judge: Judge) -> bool:
        """Only with the endpoint and the budget that the server was started with."""
        served = self._config.inline.compute_on_demand and _served_judge(self._config, name)
        return bool(served and served.version == judge.version)

    def _ask(self, name: str, judge: Judge, item: Item, *, call: bool) -> Verdict | None:
        identities = {judge.version: identity_of(Bucket(self._config.store), name, judge.version)}
        found = judge_items(self._config, [(judge, item)], call=call, identities=identities)
        return found.verdicts[0]
