"""A user's function in a process of its own, since nothing else can be stopped when it hangs."""

import marshal
import math
import os
import select
import signal
import subprocess
import sys
import time
from contextlib import closing, suppress
from pathlib import Path

import msgspec

from judgelib.errors import InputError, Stopped
from judgelib.judge.code import Code
from judgelib.threads import stop_if_unwanted

IMPORT_SECONDS = 120
_HOST = Path(__file__).with_name("host.py")
_POLL_SECONDS, _GATHER_SECONDS = 0.1, 0.002
_ALARM_MARGIN = 30


class Answer(msgspec.Struct, array_like=True, gc=False):
    """What the function made of one text. With no label, the reason is why."""

    label: bool | str | None
    reason: str | None
    may_pass: bool = False  # the fault may be the machine's, and not the row's
    has_ended: bool = False  # the process is gone


_decode = msgspec.json.Decoder(Answer).decode_lines


class FunctionProcess:
    """Is sent texts, and gives their answers in order."""

    def __init__(self, code: Code, timeout: float) -> None:
        self._code, self._timeout, self._unread = code, timeout, b""
        try:
            # In a session of its own, Ctrl-C does not reach it, and one kill ends its children too.
            self._process = subprocess.Popen(
                [sys.executable, "-P", _HOST],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                start_new_session=True,
            )
        except OSError as error:
            raise Stopped(f"Cannot start {code.function}: {error.strerror}.") from None
        assert self._process.stdin and self._process.stdout
        self._requests, self._replies = self._process.stdin, self._process.stdout
        self._poll = select.poll()
        self._poll.register(self._replies, select.POLLIN)

    def load(self) -> None:
        """Import the function."""
        code = self._code
        modules = {name: tuple(module) for name, module in code.modules.items()}
        alarms = [math.ceil(s) + _ALARM_MARGIN for s in (IMPORT_SECONDS, self._timeout)]
        self.send([code.function, modules, [*code.path, *map(str, sys.path)], *alarms])
        [answer] = self.answers(IMPORT_SECONDS)
        if answer.label is None:
            cause = " ".join(str(answer.reason).split())[:400].rstrip(".")
            raise InputError(
                f"criteria.{code.criterion}.function: importing {code.function} failed: "
                f"{'it ' * answer.has_ended}{cause}."
            )

    def send(self, message: list[object] | list[str]) -> None:
        """Only once all that was sent before is answered, or else both sides could block."""
        data = marshal.dumps(message)
        with suppress(BrokenPipeError):  # `answers` finds that it has died
            self._requests.writelines([len(data).to_bytes(8), data])
            self._requests.flush()

    def answers(self, timeout: float) -> list[Answer]:
        """The next few, and at least one."""
        deadline = time.monotonic() + timeout
        while b"\n" not in self._unread:
            stop_if_unwanted()
            is_late = time.monotonic() > deadline
            if self._poll.poll(1000 * _POLL_SECONDS):
                time.sleep(_GATHER_SECONDS)  # waking for each row would cost more than most take
                if not (data := os.read(self._replies.fileno(), 1 << 20)):
                    return [self._death()]
                self._unread += data
            elif is_late:
                self.close()
                return [Answer(None, f"did not return within {timeout:g} s", has_ended=True)]
        lines, _, self._unread = self._unread.rpartition(b"\n")
        return _decode(lines)

    def close(self) -> None:
        if self._process.returncode is None:
            with suppress(ProcessLookupError, PermissionError):  # macOS's word for a zombie
                os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()
        with suppress(BrokenPipeError):
            self._requests.close()
        self._replies.close()

    def _death(self) -> Answer:
        self.close()
        status = self._process.returncode
        was_killed = -status in (signal.SIGKILL, signal.SIGTERM)
        return Answer(None, f"ended its process with status {status}", was_killed, has_ended=True)


def check_function(code: Code) -> None:
    """Raises InputError unless it can be imported."""
    with closing(FunctionProcess(code, IMPORT_SECONDS)) as process:
        process.load()
