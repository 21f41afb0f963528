"""A Ray task that checks its node's judgelib, and says when it has started."""

import io
import logging
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from logging.handlers import BufferingHandler
from typing import Any, NamedTuple

import polars as pl
import ray
from ray.exceptions import ObjectLostError, OutOfDiskError, RayError, RayTaskError

from judgelib.engine.executors.executor import Block, BlocksLost, TaskFunction
from judgelib.engine.tuning import tune_process
from judgelib.errors import InputError, JudgelibError, Stopped
from judgelib.version import VERSION

log = logging.getLogger("judgelib")

# Ray keeps an object of up to 100 KB in the driver's memory, so all but tiny blocks are padded.
_INLINE_BYTES, _TINY_BYTES = 101 << 10, 4 << 10
_NO_ROOM = "Ray has no disk left to spill rows to. Make room in TMPDIR, and run again to resume."


class TaskDied(Exception):
    """Ray lost the task's worker or its result."""


# The driver resubmits only what is left. A retry by Ray would pay for a whole shard again.
@ray.remote(max_retries=0)
def _on_node(version: str, work: list[Any]) -> Iterator[Any]:
    # Ray sends this function's code. With no global of ours in it, it runs on any node.
    from importlib import import_module

    if (found := import_module("judgelib.version").VERSION) != version:
        raise ImportError(f"it has judgelib {found}")
    function = ray.get(work[0])
    yield None
    for result in function():  # noqa: UP028, since Ray would `send` to a plain iterator
        yield result


class RayTask:
    """The results of a generator function, from a node that has this release of judgelib."""

    def __init__(self, name: str, function: Callable[[], Iterable[Any]], **options: Any) -> None:
        try:
            work = [ray.put(function)]  # in a list, so that it is unpickled only after the check
        except RayError:
            raise Stopped(_NO_ROOM) from None
        self.stream: Any = _on_node.options(name=name, **options).remote(VERSION, work)
        self.has_started = False

    def take(self) -> Any:
        """None for its start, then each result, and then StopIteration."""
        result = self._get(next(self.stream))
        self.has_started = True
        return result

    def withdraw(self) -> None:
        """Unless it has started. An autoscaler would go on adding nodes for it."""
        if not self.has_started and ray.is_initialized():  # else the call would start a Ray
            ray.cancel(self.stream)

    def _get(self, reference: Any) -> Any:
        try:
            return ray.get(reference)
        except RayTaskError as error:
            if isinstance(error.cause, RayError):
                raise _explain(error.cause) from None
            if isinstance(error.cause, ImportError) and not self.has_started:
                raise InputError(
                    f"A node of the Ray cluster cannot run this job: {error.cause}. "
                    f"Install judgelib {VERSION} on every node, the head included."
                ) from None
            raise (error.cause if isinstance(error.cause, JudgelibError) else error) from None
        except RayError as error:
            raise _explain(error) from None


class RayBlock(NamedTuple):
    """A block in Ray's object store, which spills to disk by itself."""

    rows: int
    reference: Any

    def load(self) -> pl.DataFrame:
        try:
            return pl.read_ipc(io.BytesIO(ray.get(self.reference)[0]))
        except ObjectLostError:
            raise BlocksLost(
                "A Ray node died with rows of this job. Run again to resume."
            ) from None


class StageTask(RayTask):
    """A task of a stage. The driver takes its notes, and only references to its blocks."""

    def __init__[A, B](self, task: TaskFunction[A, B], item: A, **options: Any) -> None:
        super().__init__("stage", partial(_run_stage, task, item), **options)
        self.outputs: list[tuple[Any, list[Block]]] = []
        self._awaited: list[int] = []  # the rows of each block that is announced and has not come
        self._last: Any = None

    def advance(self) -> bool:
        """Take what has come. Returns whether the task is done."""
        if not self.has_started:
            self.take()
        elif (reference := next(self.stream, None)) is None:  # what stood for a block is an error
            self._get(self._last)
            raise TaskDied("it ended early")
        elif self._awaited:
            self.outputs[-1][1].append(RayBlock(self._awaited.pop(0), reference))
            self._last = reference
        elif isinstance(found := self._get(reference), _End):
            for warning in found.warnings:
                log.warning("%s", warning)
            return True
        else:
            self.outputs.append((found[0], []))
            self._awaited = found[1]
        return False


class _End(NamedTuple):
    warnings: list[str]


def _run_stage[A, B](task: TaskFunction[A, B], item: A) -> Iterator[Any]:
    tune_process()
    warnings = BufferingHandler(capacity=1 << 20)
    log.addHandler(warnings)
    try:
        for note, frames in task(item):
            yield note, [frame.height for frame in frames]
            for frame in frames:
                data = frame.write_ipc(None).getvalue()
                padding = _INLINE_BYTES - len(data) if len(data) > _TINY_BYTES else 0
                yield data, bytes(max(0, padding))
    finally:
        log.removeHandler(warnings)
    yield _End([record.getMessage() for record in warnings.buffer])


def _explain(error: BaseException) -> Exception:
    if isinstance(error, OutOfDiskError):
        return Stopped(_NO_ROOM)
    return TaskDied(type(error).__name__)
