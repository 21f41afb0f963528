"""Every judge version that was tried on the dev split, and what it said."""

import sys
from datetime import UTC, datetime
from typing import NamedTuple

import msgspec

from judgelib.errors import InputError
from judgelib.store.bucket import Bucket, Entry
from judgelib.store.formats import digest, read_record, unique_name, write_record
from judgelib.store.layout import ALIGNMENTS
from judgelib.threads import map_ahead


class DevVerdict(NamedTuple):
    """A judge's verdict on one dev item."""

    outcome: str
    label: str | None
    confidence: float | None
    reasoning: str | None


class TriedJudge(msgspec.Struct):
    """One criterion's judge in one run, with the verdicts that no earlier run holds."""

    version: str
    rubric: str
    model: str
    opinions: dict[str, DevVerdict]
    usd_per_1000_rows: float | None = None
    base_url: str = ""


class StoredRun(msgspec.Struct):
    """One run on the dev split, with each criterion's judge."""

    prompt_version: str
    at: datetime
    judges: dict[str, TriedJudge]
    made_from: str | None = None  # the version that was edited, or else the one that ran last


class History:
    """The stored runs on the dev split."""

    def __init__(self, store: Bucket) -> None:
        self._store = store
        self._files: set[Entry] = set()
        self._runs: list[StoredRun] = []
        self.versions: dict[str, StoredRun] = {}  # each one's first run, in order of time
        self.verdicts: dict[str, dict[str, DevVerdict]] = {}  # by judge version, then item
        self.costs: dict[str, float] = {}  # by judge version, the last that was known
        self._sorted: dict[str, tuple[dict[str, str], dict[str, str]]] = {}

    @property
    def latest(self) -> str | None:
        """The version that ran last."""
        return self._runs[-1].prompt_version if self._runs else None

    def refresh(self) -> None:
        listed = set(self._store.files(ALIGNMENTS, ".json"))
        if listed == self._files:
            return
        kept = self._runs if self._files <= listed else []  # `forget` rewrites files
        new = {file.path for file in (listed - self._files if kept else listed)}
        ahead = self._store.reads_at_once
        runs = map_ahead(lambda path: read_record(self._store, path, StoredRun), sorted(new), ahead)
        self._runs = sorted([*kept, *filter(None, runs)], key=lambda run: run.at)
        self._files = listed
        self.versions, self.verdicts, self._sorted = {}, {}, {}
        for run in self._runs:
            self.versions.setdefault(run.prompt_version, run)
            for tried in run.judges.values():
                self.verdicts.setdefault(tried.version, {}).update(tried.opinions)
                if tried.usd_per_1000_rows is not None:
                    self.costs[tried.version] = tried.usd_per_1000_rows

    def add(self, judges: dict[str, TriedJudge], made_from: str | None) -> str:
        """Store what is new in a run, and return its version: a lone judge's own, else a hash."""
        self.refresh()
        versions = {name: tried.version for name, tried in judges.items()}
        version = next(iter(versions.values())) if len(judges) == 1 else f"v_{digest(versions)}"
        news = {}
        for name, tried in judges.items():
            known = self.verdicts.get(tried.version, {})
            fresh = {id_: new for id_, new in tried.opinions.items() if known.get(id_) != new}
            news[name] = msgspec.structs.replace(tried, opinions=fresh)
        is_repriced = any(
            tried.usd_per_1000_rows not in (None, self.costs.get(tried.version))
            for tried in judges.values()
        )
        if version != self.latest or is_repriced or any(tried.opinions for tried in news.values()):
            run = StoredRun(version, datetime.now(UTC), news, made_from or self.latest)
            write_record(self._store, f"{ALIGNMENTS}/{unique_name()}.json", run)
            self.refresh()
        return version

    def labels_and_failures(self, version: str) -> tuple[dict[str, str], dict[str, str]]:
        """By item, a judge version's labels, the most confident first, and its other outcomes."""
        if version not in self._sorted:
            known = self.verdicts.get(version, {}).items()
            ranked = sorted(known, key=lambda pair: (-(pair[1].confidence or 0), pair[0]))
            self._sorted[version] = (
                {id_: sys.intern(v.label) for id_, v in ranked if v.label},  # quick to count
                {id_: v.outcome for id_, v in ranked if not v.label},
            )
        return self._sorted[version]

    def origin(self, run: StoredRun) -> StoredRun | None:
        """The version that one was made from. If that was not stored, the one before it."""
        runs = list(self.versions.values())
        before = runs[: runs.index(run)]
        return self.versions.get(run.made_from or "", before[-1] if before else None)

    def find(self, name: str) -> StoredRun:
        """The version that has this name, or the only one that begins with it."""
        found = [v for v in self.versions if v.startswith(name) or v.startswith(f"v_{name}")]
        if len(found) != 1:
            known = ", ".join(list(self.versions)[-10:]) or "none yet"
            raise UnknownVersion(f"{name[:40]!r} does not name one version. Known: {known}.")
        return self.versions[found[0]]


class UnknownVersion(InputError):
    """A name matches no version in the history, or several."""
