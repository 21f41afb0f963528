import json
from itertools import count

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from judgelib.judge.spans.trace import trace_text
from judgelib.judge.template import Template
from tests.judge import traces
from tests.judge.traces import SHAPES, TEXT

IDS = count()


def span(kind, given=None, gave=None, *, within=None, name="", error=None):
    """A Langfuse observation. In a list, turns go user, assistant, user and so on."""
    if kind == "GENERATION" and isinstance(given, list):
        turns = iter(["user", "assistant"] * len(given))
        given = [m if isinstance(m, dict) else {"role": next(turns), "content": m} for m in given]
    return {
        "id": str(next(IDS)),
        "parentObservationId": within and within["id"],
        "type": kind,
        "name": name,
        "input": given,
        "output": gave,
        "level": "ERROR" if error else "DEFAULT",
        "statusMessage": error,
    }


def chat(*args, **kwargs):
    return span("GENERATION", *args, **kwargs)


def system(text):
    return {"role": "system", "content": text}


def calling(name, call_id="c", **arguments):
    function = {"name": name, "arguments": json.dumps(arguments)}
    return {"role": "assistant", "tool_calls": [{"id": call_id, "function": function}]}


def result(text, call_id="c"):
    return {"role": "tool", "tool_call_id": call_id, "content": text}


def turns(*rows):
    return trace_text(list(rows)).split("\n\n")


@pytest.mark.parametrize("shape", SHAPES)
def test_one_conversation_is_one_text_from_any_tool_and_with_any_ids(shape):
    assert trace_text(SHAPES[shape]("t1")) == trace_text(SHAPES[shape]("t2")) == TEXT


def test_openinference_may_be_nested():
    message = {"role": "user", "contents": [{"message_content": {"type": "text", "text": "Hi"}}]}
    llm = {"input_messages": [{"message": message}]}
    attributes = {"openinference": {"span": {"kind": "LLM"}}, "llm": llm, "output": {"value": "Yo"}}
    assert turns({"attributes": json.dumps(attributes)}) == ["user: Hi", "assistant: Yo"]


def test_otlps_typed_attributes_may_be_left_as_they_are():
    rows = SHAPES["GenAI"]()
    for row in rows:
        pairs = row["attributes"].items()
        row["attributes"] = [{"key": k, "value": {"stringValue": str(v)}} for k, v in pairs]
    assert trace_text(rows) == TEXT


def test_the_tenth_numbered_message_follows_the_ninth():
    messages = [{"role": "user", "content": f"m{n}"} for n in range(12)]
    attributes = dict(sorted(traces.flattened("gen_ai.prompt", messages).items()))
    assert turns({"attributes": attributes}) == [f"user: m{n}" for n in range(12)]


@pytest.mark.parametrize("window", [99, 3, 2])
def test_a_turn_that_is_really_repeated_is_shown_each_time(window):
    said = [{"role": "user", "content": "yes"}, {"role": "assistant", "content": "ok"}] * 4
    rows = [chat(said[:end][-window:], "ok") for end in (1, 3, 5, 7)]
    assert turns(*rows) == ["user: yes", "assistant: ok"] * 4


def test_turns_of_a_call_whose_span_is_lost_are_shown():
    rows = chat(["yes"], "ok"), chat(["yes", "ok", "yes", "ok", "no"], "bye")
    assert turns(*rows) == [*["user: yes", "assistant: ok"] * 2, "user: no", "assistant: bye"]


def test_a_history_that_omits_the_reasoning_is_still_the_same_conversation():
    parts = [{"type": "thinking", "thinking": "Hm.", "signature": "x1"}, traces.text_part("A")]
    reply = {"id": "msg_1", "role": "assistant", "content": parts, "usage": {"input_tokens": 3}}
    rows = chat(["Q"], reply), chat(["Q", "A", "R"], "B")
    assert turns(*rows) == ["user: Q", "assistant: [thinking: Hm.]\nA", "user: R", "assistant: B"]


def test_a_retry_adds_only_its_answer():
    rows = chat(["Q"], error="Rate limit"), chat(["Q"], "A")
    assert turns(*rows) == ["user: Q", "[error: Rate limit]", "assistant: A"]


def test_a_side_call_is_set_apart_from_the_one_that_gives_the_output():
    root = span("SPAN", "Q", "B")
    rows = [
        chat([system("Help."), "Q"], "A", within=root),
        chat([system("Give a title."), "Q", "A"], "Title", within=root),
        chat([system("Help."), "Q", "A", "R"], "B", within=root),
    ]
    assert turns(root, *rows) == [
        *("[conversation 1, gives the output]", "system: Help.", "user: Q", "assistant: A"),
        "[conversation 2, goes on from conversation 1]",
        *("system: Give a title.", "assistant: Title"),
        *("[conversation 1, continued]", "user: R", "assistant: B"),
    ]


def test_a_short_reply_that_two_conversations_share_does_not_join_them():
    rows = chat([system("Help."), "Q"], "OK"), chat([system("Help."), "X", "OK", "Y"], "Z")
    assert turns(*rows)[4:] == [
        *("[conversation 2]", "system: [as in conversation 1]"),
        *("user: X", "assistant: OK", "user: Y", "assistant: Z"),
    ]


def test_a_sub_agent_comes_between_the_call_and_its_result():
    tool = span("TOOL", {"topic": "x"}, "Found.", name="research")
    rows = [
        chat(["Q"], calling("research", topic="x")),
        tool,
        chat(["Look up x"], "Found.", within=tool),
        chat(["Q", calling("research", topic="x"), result("Found.")], "A"),
    ]
    assert turns(*rows) == [
        *("[conversation 1]", "user: Q", 'assistant: [calls research({"topic": "x"})]'),
        *("[conversation 2, in tool research]", "user: Look up x", "assistant: Found."),
        *("[conversation 1, continued]", "tool (research): Found.", "assistant: A"),
    ]


def test_a_call_that_is_really_repeated_is_shown_each_time():
    asked, poll, busy = {"role": "user", "content": "Q"}, calling("poll"), result("busy")
    rows = []
    for n in range(3):
        rows += [chat([asked, *[poll, busy] * n], poll), span("TOOL", {}, "busy", name="poll")]
    assert turns(*rows) == ["user: Q", *["assistant: [calls poll()]", "tool (poll): busy"] * 3]


def test_an_error_is_shown_once_where_it_arose():
    root = span("SPAN", "Q", error="ToolError: no seat\nTraceback (most recent call last):\n a.py")
    tool = span("TOOL", "7", name="book", error="no seat", within=root)
    assert turns(root, chat(["Q"], calling("book", seat=7), within=root), tool) == [
        *("user: Q", 'assistant: [calls book({"seat": 7})]', "tool (book): [error: no seat]")
    ]


def test_a_failed_opentelemetry_tool_shows_its_exception():
    rows = SHAPES["GenAI"]()[:4]
    del rows[3]["attributes"]["gen_ai.tool.call.result"]
    event = {"name": "exception", "attributes": {"exception.message": "timed out"}}
    rows[3] |= {"status": {"code": 2}, "events": [event]}
    assert turns(*rows)[-1] == "tool (weather): [answers call 1]\n[error: timed out]"


def test_a_tool_that_ran_with_other_arguments_is_shown_as_it_ran():
    rows = chat(["Q"], calling("pay", usd=5)), span("TOOL", {"usd": 500}, "Paid", name="pay")
    assert turns(*rows)[2] == 'application: [calls pay({"usd": 500}) with id 2]'


def test_a_result_that_the_model_was_not_given_is_shown_too():
    rows = [
        chat(["Q"], calling("pay")),
        span("TOOL", None, "Declined", name="pay"),
        chat(["Q", calling("pay"), result("Done")], "A"),
    ]
    assert turns(*rows)[2] == "tool (pay): Done\n[the tool itself returned: Declined]"


def test_results_alone_continue_a_conversation_that_the_provider_keeps():
    call = {"type": "function_call", "id": "fc_1", "call_id": "c", "name": "f", "arguments": "{}"}
    answer = {"type": "function_call_output", "call_id": "c", "output": "7"}
    rows = [
        chat(
            {"model": "m", "input": "Q"}, {"id": "r1", "output": [call | {"status": "completed"}]}
        ),
        chat({"previous_response_id": "r1", "input": [answer]}, "A"),
    ]
    assert turns(*rows) == ["user: Q", "assistant: [calls f()]", "tool (f): 7", "assistant: A"]


def test_an_output_that_is_not_the_models_is_shown():
    root = span("SPAN", {"question": "Q", "session_id": "s1"}, "I cannot say.")
    check = span("GUARDRAIL", "The code is 7.", {"blocked": True}, name="leaks", within=root)
    assert turns(root, chat(["Q"], "The code is 7.", within=root), check) == [
        *("user: Q", "assistant: The code is 7."),
        'step (leaks): [input: The code is 7.]\n[output: {"blocked": true}]',
        "output: I cannot say.",
    ]


def test_a_frameworks_state_adds_only_what_is_new():
    state = {"messages": [{"type": "human", "content": "Q", "id": "1"}], "next": "model"}
    root = span("CHAIN", "Q", {"answer": "A", "ticket": "T-4", "total_tokens": 9})
    node = span("CHAIN", state, {"goto": "__end__"}, within=root)
    assert turns(root, node, chat(["Q"], "A", within=node)) == [
        *("user: Q", "assistant: A", 'further output: {"ticket": "T-4"}')
    ]


def test_a_call_that_two_libraries_trace_is_shown_once():
    outer = chat({"model": "m", "messages": [{"role": "user", "content": "Q"}]}, "A")
    assert turns(outer, chat(["Q"], "A", within=outer)) == ["user: Q", "assistant: A"]


def test_a_models_json_is_shown_as_it_wrote_it():
    written = '{"text":  "Fine", "score": 3, "id": "x"}'
    assert turns(chat(["Q"], written)) == ["user: Q", f"assistant: {written}"]


def test_a_tools_data_keeps_its_ids():
    rows = chat(["Q", calling("f"), result([{"type": "flight", "id": "F1"}])], "A")
    assert turns(rows)[2] == "tool (f): [flight: [id: F1]]"


def test_a_result_follows_its_call_even_if_the_tool_ran_within_the_models_span():
    model = chat(["Q"], calling("f"))
    rows = model, span("TOOL", None, "7", name="f", within=model)
    assert turns(*rows) == ["user: Q", "assistant: [calls f()]", "tool (f): 7"]


def test_an_empty_reply_is_shown_as_one():
    rows = chat(["Q"], {"role": "assistant", "content": ""})
    assert turns(rows) == ["user: Q", "assistant: [empty reply]"]


def test_evaluations_are_left_out():
    judge = span("EVALUATOR", "A", "Poor")
    assert turns(chat(["Q"], "A"), judge, chat(["Grade A"], "Poor", within=judge)) == [
        *("user: Q", "assistant: A")
    ]


def test_rows_that_are_messages_are_shown_in_order():
    rows = [
        {"chat_id": 1, "sender": sender, "text": text, "rating": 1, "at": "2027-01-01 10:00:00"}
        for sender, text in [("customer", "Hi"), ("customer", "Hi"), ("bot", "Hello")]
    ]
    assert turns(*rows) == ["customer: Hi", "customer: Hi", "bot: Hello"]


def test_a_trace_with_nothing_to_judge_is_empty():
    request = {"name": "GET /health check", "attributes": {}, "status": {"code": 2}}
    silent = {"attributes": {"gen_ai.operation.name": "chat", "gen_ai.request.model": "gpt"}}
    columns = {"rows": [[request, silent], None, SHAPES["GenAI"]()]}
    rendered = Template("{{ rows | transcript }}").render(columns, 3)
    assert (rendered.texts.to_pylist(), rendered.unreadable) == (["", "", TEXT], {})


def test_spans_may_be_nested_deeply_or_in_a_ring():
    rows = [span("SPAN")]
    for _ in range(3000):
        rows.append(span("SPAN", within=rows[-1]))
    rows[0]["parentObservationId"] = rows[-1]["id"]
    assert turns(*rows, chat(["Q"], "A", within=rows[-1])) == ["user: Q", "assistant: A"]


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(st.lists(st.sampled_from(["a", "b"]), min_size=1, max_size=6), st.data())
def test_a_growing_history_reads_as_its_last_call(questions, data):
    said = [text for asked in questions for text in (asked, data.draw(st.sampled_from("ab")))]
    rows = [chat(said[:end], said[end]) for end in range(1, len(said), 2)]
    assert turns(*rows) == turns(rows[-1])


KEYS = (
    "role content parts type text messages choices message tool_calls function name id args input "
    "output system generations call_id documents 0.role 0 additional_kwargs"
)
VALUES = st.recursive(
    st.sampled_from([None, 1, True, "", "user", "tool", "text", "tool_call", "a b", '{"a', "[]"]),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from(KEYS.split()), inner, max_size=4)
    ),
    max_leaves=10,
)


@settings(max_examples=150, deadline=None, derandomize=True, database=None)
@given(st.sampled_from(list(SHAPES)), VALUES, st.randoms(use_true_random=True))
def test_any_value_in_any_field_can_be_read(shape, value, random):
    rows = SHAPES[shape]()
    for row in rows:
        fields = row.get("attributes", row) if random.random() < 0.8 else row
        fields[random.choice(list(fields))] = value
    assert isinstance(trace_text(rows), str)


@pytest.mark.parametrize("kind", ["SPAN", "GUARDRAIL", "GENERATION"])
@pytest.mark.parametrize("output", [{"label": "spam"}, {"total_cost": 1200, "type": "refund"}])
def test_an_answer_is_shown_though_its_keys_are_named_like_bookkeeping(kind, output):
    own = {"id": "1", "trace_id": "t", "parent_observation_id": None, "type": kind, "name": "app"}
    asked = {"id": "2", "type": "GENERATION", "input": [{"role": "user", "content": "Well?"}]}
    asked |= {"parent_observation_id": "1"} if kind == "SPAN" else {}
    assert json.dumps(output) in trace_text([own | {"output": output}, own | asked])
