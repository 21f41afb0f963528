"""OpenInference's attributes, flattened as they are sent or nested as Phoenix exports them."""

from typing import Any

from judgelib.judge.json_text import decoded
from judgelib.judge.parts import Fields
from judgelib.judge.spans.span import Span, field, items, kind_of

KINDS = ("LLM", "CHAIN", "TOOL", "RETRIEVER", "RERANKER", "AGENT", "GUARDRAIL")
_UNSHOWN_KINDS = ("EMBEDDING", "EVALUATOR", "PROMPT")


def read(attributes: Fields, span_kind: str) -> Span | None:
    """Phoenix moves the kind out of the attributes, to the column `span_kind`."""

    def get(*names: str) -> Any:
        return field(attributes, *names)

    word = get("openinference.span.kind")
    if not word and span_kind not in (*KINDS, *_UNSHOWN_KINDS):
        return None
    span = Span(kind_of(word or span_kind), "", get("input.value"), get("output.value"))
    if span.kind == "model":
        span.input = _messages(get("llm.input_messages"), "user") or span.input
        span.output = _messages(get("llm.output_messages"), "assistant") or span.output
    elif span.kind == "tool":
        span.name, span.call_id = decoded(get("tool.name")), decoded(get("tool.id", "tool_call.id"))
    elif span.kind == "retrieval":
        span.input = get("reranker.query") or span.input
        documents = items(get("retrieval.documents", "reranker.output_documents"))
        span.output = [field(document, "document") for document in documents] or span.output
    elif span.kind == "agent":
        span.name = decoded(get("agent.name"))
    return span


def _messages(value: Any, role: str) -> list[Fields]:
    return [_message(field(item, "message") or item, role) for item in items(value)]


def _message(message: Any, role: str) -> Fields:
    calls = [field(call, "tool_call") or call for call in items(field(message, "tool_calls"))]
    parts = [field(part, "message_content") or part for part in items(field(message, "contents"))]
    function = field(message, "function_call_name")
    return {
        "role": field(message, "role") or role,
        **{key: field(message, key) for key in ("name", "content", "tool_call_id")},
        "parts": [_part(part) for part in parts],
        "tool_calls": [
            {"id": field(call, "id"), "function": field(call, "function")} for call in calls
        ],
        "function_call": function
        and {"name": function, "arguments": field(message, "function_call_arguments_json")},
    }


def _part(part: Any) -> Any:
    if url := field(part, "image.image.url", "image.url"):
        return {"type": "image", "url": url}
    return part
