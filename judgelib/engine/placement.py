"""Where workers run: in this process, on a private Ray, or on a cluster."""

import os
import sys
from contextlib import ExitStack
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from judgelib.engine.embedded import EmbeddedRay
from judgelib.engine.head_start import HeadStart
from judgelib.engine.local import InProcess

if TYPE_CHECKING:
    from judgelib.engine.cluster import OnRay

RAY_FROM_CALLS = 5_000  # one process has room for so few, however slow the endpoint
RAY_FROM_ROWS = 2_000_000


@dataclass(frozen=True)
class Placement:
    """Where the workers run. It changes the speed, and never a figure."""

    engine: Literal["auto", "ray", "local"] = "auto"
    ray_address: str | None = None  # RAY_ADDRESS if absent
    workers: int | None = None  # one for each CPU of the cluster if absent


class Backends(ExitStack):
    """Starts or joins Ray at most once, and only for work that is worth it."""

    def __init__(self, placement: Placement, limiter_name: str) -> None:
        super().__init__()
        self._engine, self._limiter_name = placement.engine, limiter_name
        self._workers = placement.workers
        self._address = placement.ray_address or os.environ.get("RAY_ADDRESS")
        self._is_callers = "ray" in sys.modules and sys.modules["ray"].is_initialized()
        self._has_cluster = self._is_callers or self._address not in (None, "", "local")
        self._embedded: EmbeddedRay | None = None
        self.ray: OnRay | None = None

    def for_reading(self, rows: int) -> "InProcess | OnRay":
        wants_ray = rows >= RAY_FROM_ROWS or self._engine == "ray" or self._has_cluster
        if self._engine == "local" or not (wants_ray or self.ray):
            return InProcess(self._limiter_name)
        return self._wait_for_ray()

    def for_calling(self, calls: int) -> "InProcess | HeadStart | OnRay":
        backend = self.for_reading(0)  # Ray, if it was asked for or is up already
        if isinstance(backend, InProcess) and self._engine == "auto" and calls >= RAY_FROM_CALLS:
            return HeadStart(backend, self._ray_if_up)
        return backend

    def wind_down(self) -> None:
        """Begin to stop the private Ray. No work may follow."""
        if self._embedded:
            self._embedded.stop()

    def _private_ray(self) -> EmbeddedRay:
        self._embedded = self._embedded or self.enter_context(EmbeddedRay())
        return self._embedded

    def _ray_if_up(self) -> "OnRay | None":
        if not self._private_ray().is_ready():
            return None
        ray = self._wait_for_ray()
        return ray if ray.has_limiter() else None

    def _wait_for_ray(self) -> "OnRay":
        if self.ray is None:
            if not self._has_cluster:
                self._private_ray().wait_until_ready()
            from judgelib.engine.cluster import OnRay, joined_ray

            if self._address and self._has_cluster and not self._is_callers:
                self.enter_context(joined_ray(self._address))
            self.ray = OnRay(self._limiter_name, self._workers)
        return self.ray
