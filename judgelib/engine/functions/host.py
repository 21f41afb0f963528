"""The program in which a user's function runs. It imports nothing of judgelib, so as to start fast.

It reads the code and then lists of texts, by `marshal`, and writes a line of JSON for each text.
"""

import json
import marshal
import os
import signal
import sys
from collections.abc import Callable
from functools import lru_cache
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import CoroutineType, ModuleType
from typing import Any

_LONGEST = 10_000  # characters of a label or a reason
_OF_THE_MACHINE = (ImportError, MemoryError, ConnectionError, TimeoutError)


class _Sent:
    """Imports modules from the text that was hashed, whatever this machine has on its disk."""

    def __init__(self, modules: dict[str, tuple[str, str | None, list[str] | None]]) -> None:
        self._modules = modules

    def find_spec(self, name: str, *_: Any) -> ModuleSpec | None:
        if name not in self._modules:
            return None
        _text, file, folders = self._modules[name]
        spec = ModuleSpec(name, self, origin=file)  # type: ignore[arg-type]
        spec.submodule_search_locations, spec.has_location = folders, file is not None
        return spec

    def create_module(self, _: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        text, file, _ = self._modules[module.__name__]
        exec(compile(text, file or module.__name__, "exec"), vars(module))

    def describe(self, error: BaseException) -> str:
        """Its kind and the user's last line. Its message may quote the row."""
        at, step = "", error.__traceback__
        while step:
            if (name := step.tb_frame.f_globals.get("__name__")) in self._modules:
                at = f" in {name}, line {step.tb_lineno}"
            step = step.tb_next
        return f"{type(error).__name__}{at}"


def _load(function: str, sent: _Sent) -> Callable[[str], Any]:
    module, _, name = function.partition(":")
    sys.meta_path.insert(0, sent)
    sys.modules.pop(module, None)  # the user's may have the name of one that is imported here
    found: Callable[[str], Any] = getattr(import_module(module), name)
    if not callable(found):
        raise TypeError(f"{name} is not a function")
    return found


def _answer(value: Any) -> list[Any]:
    """The fields of an `Answer`."""
    if isinstance(value, bool):
        return [value, None]
    label, reason = value if isinstance(value, tuple | list) and len(value) == 2 else (value, None)
    if not isinstance(label, str | int) and hasattr(label, "item"):  # one of numpy's
        label = label.item()
    if isinstance(label, CoroutineType):
        return [None, "returned a coroutine: it must not be async"]
    if not isinstance(label, str | int | float):
        return [None, f"returned a {type(label).__name__}, which is no label"]
    if not isinstance(label, bool):
        label = label[:_LONGEST] if isinstance(label, str) else str(label)
    return [label, None if reason is None else str(reason)[:_LONGEST]]


@lru_cache(maxsize=64)  # most answers recur, and encoding one takes longer than most functions
def _line(*fields: Any) -> bytes:
    return f"{json.dumps(fields, ensure_ascii=False)}\n".encode(errors="replace")


def main() -> None:
    requests, replies = os.fdopen(os.dup(0), "rb"), os.dup(1)
    for stream in range(3):  # what the function prints may quote a row
        os.dup2(os.open(os.devnull, os.O_RDWR), stream)

    def receive() -> Any:
        size = int.from_bytes(requests.read(8))
        return marshal.loads(requests.read(size)) if size else os._exit(0)

    def send(fields: list[Any]) -> None:
        line = _line(*fields)
        while line:
            line = line[os.write(replies, line) :]

    function, modules, sys.path, import_seconds, seconds = receive()
    sent = _Sent(modules)
    try:
        signal.alarm(import_seconds)  # these end a hang that has outlived its worker
        judge = _load(function, sent)
    except BaseException as error:
        send([None, f"{sent.describe(error)}: {error}"])
        return
    send([True, None])
    while True:
        signal.alarm(0)
        for text in receive():
            signal.alarm(seconds)
            try:
                fields = _answer(judge(text))
            except BaseException as error:
                fields = [
                    None,
                    f"raised {sent.describe(error)}",
                    isinstance(error, _OF_THE_MACHINE),
                ]
            send(fields)


if __name__ == "__main__":
    main()
