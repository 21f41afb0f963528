"""Rows of no known tool: one for each chat message, or one for each span."""

from judgelib.judge.parts import other_keys
from judgelib.judge.spans.messages import holds_messages
from judgelib.judge.spans.span import KINDS, Row, Span, error_text, kind_of, plain_name, unquoted
from judgelib.judge.spans.values import only_prose
from judgelib.judge.transcript import as_message

ROLE = ("role", "message_role", "speaker", "sender", "author", "sender_type")
CONTENT = ("content", "text", "message", "body", "message_text", "message_content", "utterance")
INPUT = ("input", "inputs", "messages", "prompt", "request", "question", "query", "arguments")
OUTPUT = ("output", "outputs", "response", "completion", "answer", "result")
KIND = ("kind", "span_kind", "span_type", "type")
PARENT = ("parent_span_id", "parent_id", "parent")
# The other columns of a message that are part of what was said.
BESIDE_CONTENT = (
    *("parts", "tool_calls", "function_call", "tool_call_id", "tool_name", "tool_args"),
    *("tool_arguments", "tool_input", "tool_output", "tool_result", "refusal", "reasoning"),
    *("attachments", "error"),
)
_OF_A_SPAN = (*INPUT, *OUTPUT, *KIND, *PARENT, "name", "span_name", "span_id", "error_message")
COLUMNS = set(map(plain_name, (*ROLE, *CONTENT, *BESIDE_CONTENT, *_OF_A_SPAN)))  # all that is read


def is_message(row: Row) -> bool:
    return row.has(*ROLE) and row.has(*CONTENT, *BESIDE_CONTENT) and not row.has(*OUTPUT)


def read(row: Row) -> Span:
    if is_message(row):
        message = {name: row.get(name) for name in ("name", *BESIDE_CONTENT)}
        message |= {"role": row.text(*ROLE) or "unknown", "content": row.get(*CONTENT)}
        return Span("message", input=message if row.get(*CONTENT, *BESIDE_CONTENT) else None)
    if as_message(row.fields):  # as LangChain and Gemini write one, with no role
        return Span("message", input=row.fields)
    span = Span(
        kind_of(next((word for name in KIND if (word := row.text(name).lower()) in KINDS), "")),
        row.text("tool_name", "name", "span_name"),
        unquoted(row.get(*INPUT)),
        unquoted(row.get(*OUTPUT)),
        error_text(error) if (error := row.get("error", "error_message")) else "",
        row.text("span_id", "id"),
        row.text(*PARENT),
        row.text("tool_call_id"),
    )
    if not row.has(*INPUT, *OUTPUT):
        span.output = only_prose(other_keys(row.fields, "name", "span_name"))
    elif not row.get(*KIND) and (not span.name or holds_messages(span.input)):
        span.kind = "model"
    return span
