"""Which judges are the config's: those that `calibrate` measures, and the nightly run uses."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from functools import lru_cache
from itertools import product

from judgelib.alignment.history import StoredRun
from judgelib.alignment.judges import current_judge
from judgelib.config import Config, load_config
from judgelib.errors import InputError
from judgelib.judge.prompt import Judge
from judgelib.store.bucket import Bucket, Entry
from judgelib.store.formats import DamagedFile
from judgelib.store.metrics import metrics_path, published_days, read_overall


@dataclass(frozen=True)
class ConfigStatus:
    """How the config stands to the versions that were tried."""

    file: str | None  # its name
    prompt_version: str | None  # that of its judges, if they have run on dev together
    has_changed: bool  # since a server read it; the rest is then of the file as it is now
    problem: str | None  # why its judges are not known


@dataclass(frozen=True)
class LastPublished:
    """The newest published day, and a criterion's judge on that day."""

    date: date
    judge_version: str


class ConfigJudges:
    """A config's judges at this moment. With `reread`, those of its file as that is now."""

    def __init__(self, config: Config, *, reread: bool = False) -> None:
        self.config, self.has_changed = config, False
        self.problem: str | None = None
        self.judges: Mapping[str, Judge] = {}
        try:
            if reread and config.file:
                self.config = _reread(config)
                self.has_changed = self.config != config
            self.judges = {name: current_judge(self.config, name) for name in self.config.criteria}
        except InputError as error:
            self.problem = str(error)

    def version(self, name: str) -> str | None:
        return self.judges[name].version if name in self.judges else None

    def others_in(self, run: StoredRun) -> list[str]:
        """The criteria for which a run had another judge."""
        own = (name for name in run.judges if name in self.config.criteria)
        return [name for name in own if run.judges[name].version != self.version(name)]

    def has(self, run: StoredRun) -> bool:
        return not self.judges.keys().isdisjoint(run.judges) and not self.others_in(run)

    def status(self, runs: list[StoredRun]) -> ConfigStatus:
        """It names the first of the runs that fits: several do once a criterion is added."""
        version = next((run.prompt_version for run in runs if self.has(run)), None)
        name = self.config.file.path.name if self.config.file else None
        return ConfigStatus(name, version, self.has_changed, self.problem)


def has_file_changed(config: Config) -> bool:
    """False while the file is no valid config."""
    with suppress(InputError):
        return bool(config.file) and _reread(config) != config
    return False


def last_published(store: Bucket, names: Iterable[str]) -> dict[str, LastPublished]:
    """For those of these criteria that the newest published day has."""
    found = {}
    for day, name in product(published_days(store)[:1], names):
        with suppress(DamagedFile, FileNotFoundError):
            if file := store.stat(metrics_path(day, name)):
                found[name] = LastPublished(day, _judge_version(store, file))
    return found


@lru_cache(maxsize=64)
def _judge_version(store: Bucket, file: Entry) -> str:
    return str(read_overall(store, file)["judge_version"])


def _reread(config: Config) -> Config:
    assert config.file
    with suppress(OSError):  # loading it will name the cause
        if config.file.path.read_bytes() == config.file.source:
            return config
    return load_config(config.file.path)
