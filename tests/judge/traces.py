"""One generated conversation, as each tracing tool would export it."""

import json
import re
from functools import partial

SYSTEM = {"role": "system", "content": "Be brief."}
ASKED = {"role": "user", "content": "Is it warm in Paris and Oslo?"}
RESULTS = {"Paris": {"sky": "sunny", "c": 21}, "Oslo": {"sky": "snow", "c": -2}}
ANSWER = {"role": "assistant", "content": "Only in Paris."}
DOCUMENT = "Oslo is in Norway."
TEXT = """\
system: Be brief.

user: Is it warm in Paris and Oslo?

retrieval: [query: Oslo]
[document 1] Oslo is in Norway.

assistant: [calls weather({"city": "Paris"}) with id 1]
[calls weather({"city": "Oslo"}) with id 2]

tool (weather): [answers call 1] {"c": 21, "sky": "sunny"}

tool (weather): [answers call 2] {"c": -2, "sky": "snow"}

assistant: Only in Paris."""


def steps(trace="t", answer=ANSWER):
    """Each span's kind, name, input, output and call id. The first is around the others."""
    calls = [
        {
            "id": f"call_{trace}{city}",
            "type": "function",
            "function": {"name": "weather", "arguments": f'{{"city":"{city}"}}'},
        }
        for city in RESULTS
    ]
    calling = {"role": "assistant", "content": None, "tool_calls": calls}
    results = [
        {"role": "tool", "tool_call_id": f"call_{trace}{city}", "content": json.dumps(result)}
        for city, result in RESULTS.items()
    ]
    return [
        ("agent", "helper", ASKED["content"], answer["content"], None),
        ("retriever", "search", "Oslo", [DOCUMENT], None),
        ("llm", "chat gpt", [SYSTEM, ASKED], calling, None),
        *(("tool", "weather", {"city": c}, r, f"call_{trace}{c}") for c, r in RESULTS.items()),
        ("llm", "chat gpt", [SYSTEM, ASKED, calling, *results], answer, None),
    ]


def flattened(prefix, value):
    if not isinstance(value, dict | list):
        return {} if value is None else {prefix: value}
    pairs = value.items() if isinstance(value, dict) else enumerate(value)
    return {k: v for key, inner in pairs for k, v in flattened(f"{prefix}.{key}", inner).items()}


def with_parts(message):
    if message["role"] == "tool":
        answer = {"id": message["tool_call_id"], "response": message["content"]}
        return {"role": "tool", "parts": [{"type": "tool_call_response", **answer}]}
    calls = message.get("tool_calls", [])
    parts = [{"type": "tool_call", "id": call["id"], **call["function"]} for call in calls]
    return {"role": message["role"], "parts": parts or [text_part(message["content"])]}


def text_part(text):
    return {"type": "text", "content": text}


def genai(kind, name, given, gave, call_id):
    if kind == "llm":
        own = {
            "operation.name": "chat",
            "request.model": "gpt",
            "usage.input_tokens": 12,
            "system_instructions": json.dumps([text_part(given[0]["content"])]),
            "input.messages": json.dumps([with_parts(message) for message in given[1:]]),
            "output.messages": json.dumps([with_parts(gave) | {"finish_reason": "stop"}]),
        }
    elif kind == "tool":
        call = {"id": call_id, "arguments": json.dumps(given), "result": json.dumps(gave)}
        own = {"operation.name": "execute_tool", "tool": {"name": name, "call": call}}
    elif kind == "retriever":
        found = json.dumps([{"id": "d9", "score": 0.9, "content": text} for text in gave])
        own = {
            "operation.name": "retrieval",
            "retrieval": {"query.text": given, "documents": found},
        }
    else:
        own = {"operation.name": "invoke_agent", "agent.name": name}
    return flattened("gen_ai", own), []


def genai_numbered(kind, name, given, gave, call_id):
    if kind != "llm":
        return genai(kind, name, given, gave, call_id)

    def older(message):
        calls = [{"id": call["id"], **call["function"]} for call in message.get("tool_calls", [])]
        return message | {"tool_calls": calls}

    own = {"request.model": "gpt", "prompt": list(map(older, given)), "completion": [older(gave)]}
    return flattened("gen_ai", own), []


def genai_events(kind, name, given, gave, call_id):
    if kind != "llm":
        return genai(kind, name, given, gave, call_id)
    events = []
    for message in given:
        calls = message.get("tool_calls")
        body = {"content": message["content"], "id": message.get("tool_call_id")}
        body |= {"tool_calls": calls and json.dumps(calls), "gen_ai.system": "openai"}
        events.append((f"gen_ai.{message['role']}.message", {k: v for k, v in body.items() if v}))
    events.append(("gen_ai.choice", {"finish_reason": "stop", "message": json.dumps(gave)}))
    return {"gen_ai.operation.name": "chat"}, events


def phoenix_attributes(kind, name, given, gave, _):
    """Lists stay lists, of objects with dotted keys."""

    def message(fields):
        calls = [flattened("tool_call", call) for call in fields.get("tool_calls", [])]
        own = flattened("message", fields | {"tool_calls": None})
        return own | ({"message.tool_calls": calls} if calls else {})

    found = {"openinference.span.kind": kind.upper(), "tool.name": name if kind == "tool" else None}
    for side, value in (("input", given), ("output", gave)):
        found[f"{side}.value"] = value if isinstance(value, str) else json.dumps(value)
    if kind == "llm":
        found["llm.input_messages"] = list(map(message, given))
        found["llm.output_messages"] = [message(gave)]
    if kind == "retriever":
        found["retrieval.documents"] = [{"document.content": t, "document.score": 1} for t in gave]
    return found


def openinference(*step):
    pairs = phoenix_attributes(*step).items()
    return {k: v for name, value in pairs for k, v in flattened(name, value).items()}, []


def placed(trace, answer):
    """Each step with its id, its parent's and its start."""
    for n, step in enumerate(steps(trace, answer)):
        yield step, f"{trace}s{n}", f"{trace}s0" if n else None, f"2027-01-01T10:00:0{n}.000Z"


def sdk(convention, trace="t", answer=ANSWER):
    return [
        {
            "name": step[1],
            "context": {"trace_id": trace, "span_id": own},
            "parent_id": parent,
            "start_time": start,
            "status": {"status_code": "UNSET"},
            "attributes": convention(*step)[0],
            "events": [{"name": n, "attributes": a} for n, a in convention(*step)[1]],
        }
        for step, own, parent, start in placed(trace, answer)
    ]


def clickhouse(convention, trace="t", answer=ANSWER):
    return [
        {
            "Timestamp": start,
            "TraceId": trace,
            "SpanId": own,
            "ParentSpanId": parent or "",
            "SpanName": step[1],
            "SpanKind": "Internal",
            "SpanAttributes": {key: str(value) for key, value in convention(*step)[0].items()},
            "StatusCode": "Unset",
            "Events.Name": [name for name, _ in convention(*step)[1]],
            "Events.Attributes": [attributes for _, attributes in convention(*step)[1]],
        }
        for step, own, parent, start in placed(trace, answer)
    ]


def columns(convention, trace="t", answer=ANSWER):
    return [
        {"trace_id": trace, "span_id": own, "parent_span_id": parent, "start_time": start}
        | convention(*step)[0]
        for step, own, parent, start in placed(trace, answer)
    ]


def phoenix(trace="t", answer=ANSWER):
    return [
        {"name": step[1], "span_kind": step[0].upper(), "parent_id": parent, "start_time": start}
        | {"context.trace_id": trace, "context.span_id": own}
        | {f"attributes.{key}": value for key, value in phoenix_attributes(*step).items()}
        for step, own, parent, start in placed(trace, answer)
    ]


def langfuse(trace="t", answer=ANSWER):
    return [
        {
            "id": own,
            "traceId": trace,
            "parentObservationId": parent,
            "type": "GENERATION" if kind == "llm" else kind.upper(),
            "name": name,
            "startTime": start,
            "updatedAt": start,
            "level": "DEFAULT",
            "input": json.dumps(given),
            "output": json.dumps(gave),
            "totalCost": 0.01,
        }
        for (kind, name, given, gave, _), own, parent, start in placed(trace, answer)
    ]


def langfuse_snake_case(trace="t", answer=ANSWER):
    return [
        {re.sub("[A-Z]", r"_\g<0>", key).lower(): value or "" for key, value in row.items()}
        for row in langfuse(trace, answer)
    ]


def langfuse_download(trace="t", answer=ANSWER):
    observations = langfuse(trace, answer)
    own = {key: observations[0][key] for key in ("input", "output", "updatedAt")}
    own |= {"id": trace, "timestamp": own["updatedAt"], "scores": [{"comment": "A poor reply"}]}
    return [{"trace": own, "observations": observations[::-1]}]


def langchain(message):
    kind = {"user": "Human", "assistant": "AI"}.get(message["role"], message["role"].title())
    calls = [
        {
            "id": c["id"],
            "name": c["function"]["name"],
            "args": json.loads(c["function"]["arguments"]),
        }
        for c in message.get("tool_calls", [])
    ]
    kwargs = {"content": message["content"] or "", "id": "lc_1", "tool_calls": calls}
    kwargs |= {"tool_call_id": message.get("tool_call_id"), "usage_metadata": {"total_tokens": 8}}
    path = ["langchain", "schema", "messages", f"{kind}Message"]
    return {"lc": 1, "type": "constructor", "id": path, "kwargs": kwargs}


def langsmith(trace="t", answer=ANSWER):
    rows = []
    for (kind, name, given, gave, _), own, parent, start in placed(trace, answer):
        if kind == "llm":
            inputs = {"messages": [list(map(langchain, given))]}
            generation = {"text": gave["content"] or "", "message": langchain(gave)}
            outputs = {"generations": [[generation]], "llm_output": {"id": own}}
        elif kind == "retriever":
            inputs = {"query": given}
            outputs = {"documents": [{"page_content": text, "type": "Document"} for text in gave]}
        else:
            inputs, outputs = given if kind == "tool" else {"question": given}, {"output": gave}
        order = f"{re.sub('[-:.]', '', start)}{own}"
        rows.append(
            {
                "id": own,
                "trace_id": trace,
                "session_id": "the project",
                "dotted_order": f"{rows[0]['dotted_order']}.{order}" if parent else order,
                "run_type": "chain" if kind == "agent" else kind,
                "name": name,
                "start_time": start,
                "end_time": start,
                "inputs": json.dumps(inputs),
                "outputs": json.dumps(outputs),
                "extra": json.dumps({"metadata": {"thread_id": f"thread {trace}"}}),
                "feedback_stats": '{"helpful": {"avg": 0}}',
            }
        )
    return rows


def own_spans(trace="t", answer=ANSWER):
    return [
        {"trace_id": trace, "span_id": own, "parent_span_id": parent, "started_at": start}
        | {"kind": kind, "name": name, "input": json.dumps(given), "output": json.dumps(gave)}
        for (kind, name, given, gave, _), own, parent, start in placed(trace, answer)
    ]


SHAPES = {
    "GenAI": partial(sdk, genai),
    "GenAI, numbered": partial(sdk, genai_numbered),
    "GenAI, events": partial(sdk, genai_events),
    "GenAI, ClickHouse": partial(clickhouse, genai),
    "GenAI, ClickHouse events": partial(clickhouse, genai_events),
    "GenAI, columns": partial(columns, genai),
    "GenAI, numbered columns": partial(columns, genai_numbered),
    "OpenInference": partial(sdk, openinference),
    "OpenInference, Phoenix": phoenix,
    "Langfuse observations": langfuse,
    "Langfuse observations, snake case": langfuse_snake_case,
    "Langfuse traces": langfuse_download,
    "LangSmith": langsmith,
    "each span": own_spans,
}
