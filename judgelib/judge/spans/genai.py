"""OpenTelemetry's GenAI conventions: today's, the older events, and OpenLLMetry's attributes."""

import re
from typing import Any

from judgelib.judge.json_text import decoded, unpacked
from judgelib.judge.parts import Fields, other_keys
from judgelib.judge.spans.span import Event, Span, field, items, kind_of

_MESSAGE_EVENT = re.compile(r"gen_ai\.(system|user|assistant|tool)\.message")
_OPERATION = ("gen_ai.operation.name", "llm.request.type", "traceloop.span.kind")
_OF_A_MODEL = ("gen_ai.request.model", "gen_ai.input.messages", "gen_ai.prompt")


def read(attributes: Fields, events: list[Event]) -> Span | None:
    for event in events:
        if event.name.startswith(("gen_ai.content.", "gen_ai.client.inference.")):
            attributes = event.attributes | attributes

    def get(*names: str) -> Any:
        return field(attributes, *names)

    asked = [_event_message(e, m[1]) for e in events if (m := _MESSAGE_EVENT.fullmatch(e.name))]
    chosen = [_event_message(e, "assistant") for e in events if e.name == "gen_ai.choice"]
    operation = get(*_OPERATION) or (get("gen_ai.tool.name") and "tool")
    if not (operation or asked or chosen or get(*_OF_A_MODEL)):
        return None
    span = Span(kind_of(operation or "chat"), decoded(get("traceloop.entity.name")))
    if span.kind == "tool":
        span.name = decoded(get("gen_ai.tool.name")) or span.name
        span.call_id = decoded(get("gen_ai.tool.call.id"))
        span.input = get("gen_ai.tool.call.arguments", "traceloop.entity.input")
        span.output = get("gen_ai.tool.call.result", "traceloop.entity.output")
    elif span.kind == "retrieval":
        span.input = get("gen_ai.retrieval.query.text")
        span.output = get("gen_ai.retrieval.documents")
    else:
        span.name = decoded(get("gen_ai.agent.name")) or span.name
        span.input = get("gen_ai.input.messages", "traceloop.entity.input")
        span.input = span.input or _numbered(get("gen_ai.prompt"), "user") or asked or None
        span.output = get("gen_ai.output.messages", "traceloop.entity.output")
        span.output = span.output or _numbered(get("gen_ai.completion"), "assistant")
        span.output = span.output or chosen or None
        if span.input and (system := get("gen_ai.system_instructions")):
            span.input = {"system": unpacked(system), "messages": span.input}
    return span


def _numbered(value: Any, role: str) -> Any:
    """`gen_ai.prompt.0.role` and the like, or a whole prompt in one attribute."""
    if not isinstance(value, dict):
        return value
    return [
        {
            "role": message.get("role") or role,
            "content": message.get("content") or message.get("user"),
            "tool_calls": items(field(message, "tool_calls")),
            "function_call": field(message, "function_call"),
            **{key: message.get(key) for key in ("tool_call_id", "refusal")},
        }
        for message in items(value)
    ]


def _event_message(event: Event, role: str) -> Fields:
    body = unpacked(event.attributes.get("gen_ai.event.content")) or event.attributes
    if isinstance(body, dict) and (inner := field(body, "message")):
        body = unpacked(inner) if field(inner, "role", "content", "tool_calls") else inner
    if not isinstance(body, dict):
        return {"role": role, "content": body}
    own = other_keys(body, *(key for key in body if key.startswith(("gen_ai.", "event."))))
    call_id = body.get("id") if role == "tool" else None
    return {"content": None, "tool_call_id": call_id, **own, "role": body.get("role") or role}
