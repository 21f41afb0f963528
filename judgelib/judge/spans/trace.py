"""The rows of a trace as one transcript."""

from typing import Any

from jinja2 import Undefined

from judgelib.judge.json_text import unpacked
from judgelib.judge.readable import readable
from judgelib.judge.spans import langfuse, langsmith, otel, plain
from judgelib.judge.spans.calls import Calls
from judgelib.judge.spans.documents import Documents
from judgelib.judge.spans.history import History
from judgelib.judge.spans.messages import said_in
from judgelib.judge.spans.script import Conversation, Script, said_by
from judgelib.judge.spans.span import Row, Span
from judgelib.judge.spans.steps import Steps
from judgelib.judge.spans.tree import Node, in_order
from judgelib.judge.transcript import Turn, as_text


def trace_text(rows: Any) -> str:
    """The filter `transcript`. What is no list of rows reads as it would without it."""
    rows = str(rows) if isinstance(rows, Undefined) else unpacked(rows)
    listed = [rows] if isinstance(rows, dict) else rows
    if listed is None or isinstance(listed, str | int | float):
        return readable(listed)
    return as_text(trace_turns(list(listed)))


def trace_turns(rows: list[Any]) -> list[Turn]:
    """What was said and done in a trace, whose rows are in the order in which they began."""
    rows = list(map(unpacked, rows))
    # A row's kind shows in its columns, also in those that only other rows of the trace fill.
    blank = {name: None for row in rows if isinstance(row, dict) for name in row}
    rows = [blank | row if type(row) is dict else row for row in rows]
    nodes = in_order([span for row in rows for span in _spans(row)])
    if not any(node.span.has_content for node in nodes):
        return []
    script = Script()
    calls = Calls(script)
    history = History(script, calls)
    asked = _model_calls(nodes)
    _put_question_first(nodes, asked)
    conversations = {node: history.add_call(node) for node in asked}
    documents, logged, steps = Documents(), [], []
    for node in nodes:
        span = node.span
        if node in conversations:
            pass
        elif span.kind == "message":
            history.add_message(node.opens, said_in(span.input, "user"))
        elif span.kind == "retrieval":
            script.add(node.closes, documents.found_by(span))
            logged += [span.input, span.output]
        elif not _repeats_tool(node) and calls.add_span(node):
            logged += [span.input, span.output]
            continue  # its error is part of its result
        elif span.has_content:
            steps.append(node)
        _add_error(script, node, conversations.get(node))
    if steps:
        _add_steps(Steps(script, history, logged), steps)
    return script.turns()


def _spans(fields: Any) -> list[Span]:
    if not isinstance(fields, dict):
        return [Span("message", input=fields)]
    row = Row(fields)
    if langsmith.is_run(row):
        return [langsmith.read(row)]
    if langfuse.is_trace(row):
        return langfuse.read_trace(row)
    if langfuse.is_observation(row):
        return [langfuse.read_observation(row)]
    if not otel.is_span(row):
        return [plain.read(row)]
    span = otel.read(row) or otel.placed(Span("plumbing"), row)
    is_plain = row.get(*plain.INPUT, *plain.OUTPUT) or plain.is_message(row)
    return [plain.read(row) if is_plain and not span.has_content else span]


def _model_calls(nodes: list[Node]) -> list[Node]:
    """Where no model's messages were logged, the application or its agents stand for it."""
    if found := [node for node in nodes if node.is_model_call]:
        return found
    outermost = [node for node in nodes if node.span.has_content and not node.is_enclosed]
    kinds = ("agent", "step") if len(outermost) == 1 else ("agent",)
    return [node for node in outermost if node.span.kind in kinds]


def _put_question_first(nodes: list[Node], asked: list[Node]) -> None:
    """A search comes before the first model call, but after the question that the call holds."""
    for node in nodes if asked else []:
        if node.closes < asked[0].opens and node.span.kind in ("tool", "retrieval"):
            node.opens = node.closes = asked[0].opens + 0.5


def _repeats_tool(node: Node) -> bool:
    """A client and a server may each trace one call."""
    return node.place == f"tool {node.span.name}" and node.is_enclosed


def _add_error(script: Script, node: Node, conversation: Conversation | None) -> None:
    """An error is shown where it arose, and not in each span that it passed through."""
    error = node.span.error
    is_passed_on = any(inner in error or error in inner for inner in node.inner_errors)
    if error and not is_passed_on and (node.span.kind != "plumbing" or node.parent is None):
        script.add(node.closes, said_by("", f"[error: {error}]"), conversation)


def _add_steps(steps: Steps, nodes: list[Node]) -> None:
    """A text that several spans hold is shown for the one that says the most about it."""
    outermost = dict.fromkeys(n for n in nodes if n.holds_model and not n.is_enclosed)
    for node in outermost:
        steps.add_outermost(node)
    steps.add_innermost([node for node in nodes if not node.holds_content])
    for node in nodes:
        if node.holds_content and node not in outermost:
            steps.add_between(node)
