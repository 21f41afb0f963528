"""Choosing the executor: this process, a private Ray, or a cluster."""

import logging
import math
import os
from collections.abc import Collection
from contextlib import ExitStack
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Literal, get_args

from judgelib.engine.executors.address import check_address
from judgelib.engine.executors.embedded import EmbeddedRay
from judgelib.engine.executors.executor import Executor
from judgelib.engine.executors.in_process import InProcess
from judgelib.engine.executors.ray_session import caller_has_session, claimed_ray
from judgelib.errors import InputError, Interrupted, JudgelibError, Stopped, suggest

log = logging.getLogger(__name__)

Engine = Literal["auto", "ray", "local"]
MAX_WORKERS = 10_000
# Below both, a job is over before Ray has won back the seconds that its start takes.
RAY_FROM_CALLS = 5_000
RAY_FROM_ROWS = 2_000_000


@dataclass(frozen=True)
class Placement:
    """Where the workers run. It changes the speed, and never a figure."""

    engine: Engine = "auto"
    ray_address: str | None = None  # RAY_ADDRESS if absent
    workers: int | None = None  # one for each CPU of the cluster if absent
    ray_wait: float = 300  # seconds for a cluster to find a worker, as an autoscaler must

    def __post_init__(self) -> None:
        if self.engine not in (engines := get_args(Engine)):
            raise InputError(f"No engine {self.engine!r}. {suggest(str(self.engine), engines)}")
        if self.ray_address not in (None, ""):
            check_address(self.ray_address, "The Ray address")
        if self.workers is not None and not _is_within(self.workers, Integral, 1, MAX_WORKERS):
            raise InputError(
                f"workers must be a whole number from 1 to {MAX_WORKERS:,}, or None for one on "
                f"each CPU, not {self.workers!r}."
            )
        if not _is_within(self.ray_wait, Real, 0, math.inf):
            raise InputError(f"ray_wait must be a number of seconds, not {self.ray_wait!r}.")


def _is_within(value: float, kind: type, low: float, high: float) -> bool:
    return isinstance(value, kind) and not isinstance(value, bool) and low <= value <= high


class Executors(ExitStack):
    """Chooses a job's executor, once, and stops or leaves Ray at the end."""

    def __init__(self, placement: Placement, limiters: Collection[str]) -> None:
        super().__init__()
        self._placement, self._limiters = placement, limiters
        may_use_ray = placement.engine != "local"
        self._is_callers = may_use_ray and caller_has_session()
        self._address = (
            _cluster_address(placement) if may_use_ray and not self._is_callers else None
        )
        self._has_cluster = self._is_callers or self._address is not None
        self._embedded: EmbeddedRay | None = None
        self._has_chosen = not may_use_ray
        self.chosen: Executor = InProcess()

    def choose(self, *, rows: float, calls: float) -> None:
        """For a job that expects to read so many rows, and to make so many calls."""
        is_asked_for = self._placement.engine == "ray" or self._has_cluster
        is_large = rows >= RAY_FROM_ROWS or calls >= RAY_FROM_CALLS
        had_chosen, self._has_chosen = self._has_chosen, True
        if had_chosen or not (is_asked_for or is_large):
            return
        try:
            self.chosen = self._connect()
        except JudgelibError as error:
            if self._has_cluster or isinstance(error, Interrupted):
                raise
            if is_asked_for:
                raise Stopped(f"{error} `--engine local` needs no Ray.") from None
            log.warning("%s The job goes on in this process.", error)
            self.wind_down()

    def wind_down(self) -> None:
        """Begin to stop the private Ray. No task may follow."""
        if self._embedded:
            self._embedded.stop()

    def _connect(self) -> Executor:
        if not self._is_callers:
            self.enter_context(claimed_ray())
        if not self._has_cluster:
            self._embedded = self.enter_context(EmbeddedRay())
            self._embedded.wait_until_ready()
        from judgelib.engine.executors.joining import joined_ray
        from judgelib.engine.executors.on_ray import OnRay

        if self._address:
            self.enter_context(joined_ray(self._address))
        workers, wait = self._placement.workers, self._placement.ray_wait
        return OnRay(self._limiters, workers, wait, is_private=not self._has_cluster)


def _cluster_address(placement: Placement) -> str | None:
    address = placement.ray_address
    if not address and (address := os.environ.get("RAY_ADDRESS")):
        check_address(address, "RAY_ADDRESS")
    return None if address in ("", "local") else address
