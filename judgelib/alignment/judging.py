"""Judging labelled items, on the same path and cache as the nightly job."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from judgelib import gate
from judgelib.alignment.judges import save_judge
from judgelib.config import Config
from judgelib.engine.control import RunControl
from judgelib.engine.executors.placement import Placement
from judgelib.engine.limits.budget import Spend
from judgelib.engine.progress import Meter
from judgelib.engine.retries import NoAnswers
from judgelib.engine.session import Session
from judgelib.engine.work import Job, Progress, Target, Task, TextFeed
from judgelib.judge.prompt import Judge, content_key
from judgelib.judge.reply import Outcome, Verdict
from judgelib.judge.stored import Identity, StoredReplies
from judgelib.labels.records import Item
from judgelib.store.cache import CHECK, GOLD, day_partition
from judgelib.store.leases import lease

_Key = tuple[str, bytes]  # a judge version and a text's key
_Known = dict[_Key, Verdict]


@dataclass(frozen=True)
class ItemVerdicts:
    """The judge's verdicts on some labelled items, in their order."""

    verdicts: list[Verdict | None]  # None only where it is not cached and calls were not allowed
    waiting: list[bool]  # which of them have no final answer, and are left for another try
    bought: int  # texts that got their answer just now
    spend: Spend
    bodies: list[bytes | None]  # of the replies


def local_session(config: Config, control: RunControl | None = None) -> Session:
    return Session(config, Placement(engine="local"), control=control)


def judge_items(
    config: Config,
    requests: Sequence[tuple[Judge, Item]],
    *,
    call: bool = True,
    keep: bool = False,
    retry_unjudged: bool = False,
    partition: str = GOLD,
    identities: Mapping[str, Identity] | None = None,
    session: Session | None = None,
) -> ItemVerdicts:
    """A verdict for each request. A partition of another name starts empty, past the cache.

    `identities` are by judge version. Calls that share a `session` share its budget. Replies
    that are found in a day's partition are copied, if calls are allowed or with `keep`.
    """
    session = session or local_session(config)
    judges = {judge.version: judge for judge, _ in requests}
    replies = {
        version: StoredReplies(session.store, judge, (identities or {}).get(version, Identity()))
        for version, judge in judges.items()
    }
    texts = [judge.render_item(item.fields) for judge, item in requests]
    keys = [
        (judge.version, content_key(text)) if text else None
        for (judge, _), text in zip(requests, texts, strict=True)
    ]
    wanted = {key: text for key, text in zip(keys, texts, strict=True) if key and text}
    known: _Known = {}
    waiting: _Known = {}
    bodies: dict[_Key | None, bytes] = {}
    bought = 0

    def missing() -> list[_Key]:
        return [
            key
            for key in wanted
            if key not in known or (retry_unjudged and known[key].outcome != Outcome.JUDGED)
        ]

    def look_in(source: str) -> None:
        sought = missing()
        for version in {version for version, _ in sought}:
            found = replies[version].find(source, [key for v, key in sought if v == version])
            for key, body, *fields in found.select("key", "reply", *Verdict._fields).iter_rows():
                if (verdict := Verdict(*fields)).label or (version, key) not in known:
                    known[version, key], bodies[version, key] = verdict, body
            if (
                found.height and (call or keep) and source != partition
            ):  # logs and days' replies expire
                replies[version].cache.append(partition, found.to_arrow())

    look_in(partition)
    if partition == GOLD:
        kept = len(known)
        for day in sorted({item.day for _, item in requests if item.day}, reverse=True):
            look_in(day_partition(day))
        if call:  # else a checked file would bring a waiting label into the calibration
            look_in(CHECK)
        for version in judges if keep and len(known) > kept else ():
            replies[version].cache.compact(partition)
    if call and missing():
        versions = list(judges)
        targets = [Target(judges[v], partition, replies[v].identity) for v in versions]
        jobs = session.jobs(targets, {versions.index(version) for version, _ in missing()})
        with lease(session.store, [f"{version}/{partition}" for version in versions]):
            look_in(partition)
            due, asked = missing(), set[Job]()

            def of(job: Job, keys: Iterable[_Key]) -> list[_Key]:
                return [key for key in keys if versions.index(key[0]) in job.own]

            def pending(job: Job) -> TextFeed:
                left = of(job, due)
                if job in asked:
                    look_in(partition)
                    left = [key for key in left if key not in known and key not in waiting]
                asked.add(job)
                return TextFeed(
                    Task(versions.index(k[0]), n, wanted[k]) for n, k in enumerate(left)
                )

            def note(progress: Progress) -> None:
                for target, key, outcome in progress.unanswered:
                    waiting[versions[target], key] = Verdict(Outcome(outcome))
                meter.advance(progress)

            with Meter(len(due)) as meter:
                failures = session.judge(jobs, pending, note)
            for job, stop in failures.items():
                look_in(partition)
                is_many = gate.is_partial(len(of(job, wanted.keys() - known)), len(of(job, wanted)))
                # A few items that always fail must not block the rest.
                if is_many or not isinstance(stop, NoAnswers):
                    raise stop
                waiting |= dict.fromkeys(of(job, due), Verdict(stop.outcome))
            for judge in judges.values():
                save_judge(session.store, judge)
                replies[judge.version].cache.compact(partition)
            look_in(partition)
        waiting = {key: verdict for key, verdict in waiting.items() if key not in known}
        known |= waiting
        bought = len(due) - len(waiting)
    verdicts = [known.get(key) if key else Verdict(Outcome.EMPTY) for key in keys]
    is_waiting = [key in waiting for key in keys]
    return ItemVerdicts(verdicts, is_waiting, bought, session.spend, list(map(bodies.get, keys)))
