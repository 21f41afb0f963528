"""Tool calls, each shown once whether it was logged in messages, in a span of its own or both."""

from collections import defaultdict, deque
from dataclasses import dataclass
from itertools import count, islice
from typing import Any

from judgelib.judge.parts import Line
from judgelib.judge.spans.messages import call_line, take_messages
from judgelib.judge.spans.script import Conversation, Script
from judgelib.judge.spans.span import Span
from judgelib.judge.spans.tree import Node
from judgelib.judge.spans.values import call_arguments, canonical, leaves, words
from judgelib.judge.transcript import Turn

_MOST_COMPARED = 50  # calls of one tool, to a span whose arguments are spelt another way


@dataclass(eq=False)
class Call:
    """A call that is shown. Its line has an id of ours, since a log's may be absent or recur."""

    line: Line
    moment: float
    conversation: Conversation | None
    is_history: bool = False  # made before any model call of this trace
    result: Turn | None = None


class Calls:
    """The calls of one trace."""

    def __init__(self, script: Script) -> None:
        self._script, self._ids = script, map(str, count())
        self._by_id: dict[str, Call] = {}
        self._latest: dict[Conversation | None, deque[Call]] = defaultdict(deque)
        # For spans to claim: by tool, with an id, a text or neither.
        self._unclaimed: dict[tuple[str, str], deque[Call]] = defaultdict(deque)
        self._claimed: set[Call] = set()

    def made(
        self, line: Line, moment: float, conversation: Conversation | None, *, is_history: bool
    ) -> Line:
        """Note a call that a message holds, and return the line to show for it."""
        call = Call(line._replace(call_id=next(self._ids)), moment, conversation, is_history)
        self._latest[conversation].append(call)
        if line.call_id:
            self._by_id[line.call_id] = call
        for mark in {line.call_id, line.text, ""}:
            self._unclaimed[line.tool, mark].append(call)
        return call.line

    def with_id(self, call_id: str) -> Call | None:
        return self._by_id.get(call_id)

    def answered_by(self, result: Line, conversation: Conversation | None) -> Call | None:
        """Results without ids come in the order of their calls."""
        waiting = self._latest[conversation]
        while waiting and waiting[0].result:
            waiting.popleft()
        return self.with_id(result.call_id) or (waiting[0] if waiting else None)

    def answer(self, call: Call, text: str) -> Turn:
        speaker = f"tool ({call.line.tool})" if call.line.tool else "tool"
        call.result = Turn("tool", speaker, [Line(text, "result", call.line.call_id)])
        return call.result

    def add_span(self, node: Node) -> bool:
        """Show what a tool's span adds. False for a step that no model asked for."""
        span = node.span
        if span.kind != "tool" and (span.name, "") not in self._unclaimed:
            return False
        output, call_id = _output(span)
        line = call_line(span.name, call_arguments(span.input), call_id)
        call = self._claim(line)
        if not call and span.kind != "tool":
            return False
        if not call:
            call = Call(line._replace(call_id=next(self._ids)), node.opens, None)
            self._script.add(node.opens, Turn("application", "application", [call.line]))
        text = canonical(output)
        if call.result is None and (text or span.error):
            moment = max(node.closes, call.moment)  # the span may lie within the model's
            self._script.add(moment, self.answer(call, text), call.conversation)
        elif call.result and not words(output) <= words(_with_keys(call.result)):
            call.result.lines.append(Line(f"[the tool itself returned: {text}]"))
        if call.result and span.error and span.error not in call.result.lines[0].text:
            call.result.lines.append(Line(f"[error: {span.error}]"))
        return True

    def _claim(self, line: Line) -> Call | None:
        """The call that a span ran: the one with its id, its arguments, or nearly those."""
        given = words(line.payload)
        for mark in [*filter(None, (line.call_id, line.text)), ""]:
            waiting = self._unclaimed[line.tool, mark]
            while waiting and waiting[0] in self._claimed:
                waiting.popleft()
            for call in sorted(islice(waiting, _MOST_COMPARED), key=lambda call: call.is_history):
                if call not in self._claimed and (mark or _nest(given, words(call.line.payload))):
                    self._claimed.add(call)
                    return call
        return None


def _nest(some: set[str], others: set[str]) -> bool:
    """A span may have the values without their names, or defaults beside them."""
    return some <= others or others <= some


def _output(span: Span) -> tuple[Any, str]:
    """LangChain's tools return a message, which also says which call it answers."""
    turns, rest = take_messages(span.output)
    if len(turns) == 1 and turns[0].role == "tool" and not any(leaves(rest)):
        return turns[0].lines[0].text, span.call_id or turns[0].lines[0].call_id
    return span.output, span.call_id


def _with_keys(result: Turn) -> str:
    return f"result {result.lines[0].text}"  # no longer JSON, so its keys count as words
