"""What the judge and the labelling page are shown, for generated traces of each common shape."""

import base64
import hashlib
import html
import json
import os
import random
import re
import signal
import subprocess
from datetime import UTC, datetime

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import judgelib
from tests.web.site import Labeller, serving

PNG = b"\x89PNG\r\n\x1a\n" + random.Random(0).randbytes(2992)
B64 = base64.b64encode(PNG).decode()
URL = f"data:image/png;base64,{B64}"
FACTS = f"image/png, 3,000 bytes, sha256 {hashlib.sha256(PNG).hexdigest()[:8]}"


def write(project, **columns):
    count = len(next(iter(columns.values())))
    index = {
        "id": [f"t{n}" for n in range(count)],
        "at": [datetime(2027, 1, 1, 12, tzinfo=UTC)] * count,
    }
    (project.folder / "logs").mkdir(exist_ok=True)
    pq.write_table(pa.table(index | columns), project.folder / "logs/part.parquet")


@pytest.fixture
def shown(project, server):
    """The text that a run sends for each row, or None."""

    def shown(template, **columns):
        write(project, **columns)
        project.set(criteria__good__input=f"{{{{ id }}}}|{template}")
        judgelib.run(project.config, project.day, judgelib.Options(uncalibrated=True))
        sent = dict(request.trace[8:-9].split("|", 1) for request in server.requests)
        return [sent.get(f"t{n}") for n in range(len(next(iter(columns.values()))))]

    return shown


def user(*parts):
    return {"role": "user", "content": list(parts)}


def assistant(*parts):
    return {"role": "assistant", "content": list(parts)}


def text(words, **more):
    return {"type": "text", "text": words, **more}


def call(id_, city):
    function = {"name": "seats", "arguments": json.dumps({"city": city})}
    return {"id": id_, "type": "function", "function": function}


def dumpd(name, **fields):
    path = ["langchain", "schema", "messages", name]
    return {"lc": 1, "type": "constructor", "id": path, "kwargs": fields}


CHAT = json.dumps(
    [{"role": "user", "content": "Two seats?"}, {"role": "assistant", "content": "満席"}]
)
PAYLOAD = json.dumps({"title": "Booking", "items": [3, 4], "inner": json.dumps({"count": "é"})})


@pytest.mark.parametrize(
    ("template", "expected"),
    [
        ("{{ chat }}", "user: Two seats?\n\nassistant: 満席"),
        ("{{ chat[-1] }}", "assistant: 満席"),
        ("{{ chat[1:] }}", "assistant: 満席"),
        ("{{ chat | last }} {{ chat | length }}", "assistant: 満席 2"),
        ("{{ chat[-1].content | default('') }}", "満席"),
        ("{% for m in chat %}{{ m.role }};{% endfor %}", "user;assistant;"),
        ("{{ chat | map(attribute='role') }}", '["user", "assistant"]'),
        ("{{ chat | selectattr('role', 'eq', 'user') | last }}", "user: Two seats?"),
        ("{{ chat | join(' / ') }}", "user: Two seats? / assistant: 満席"),
        ("{{ '> ' ~ chat[0] }} {{ chat | truncate(9, 1, '', 0) }}", "> user: Two seats? user: Two"),
        ("{{ payload.title }} {{ payload.items }} {{ payload.inner.count }}", "Booking [3, 4] é"),
        ("{{ payload.keys() }} {{ payload.get('title') }}", '["title", "items", "inner"] Booking'),
        ("{% for key, _ in payload.items() %}{{ key[0] }}{% endfor %}", "tii"),
        ("{{ payload.upper | default('-') }} {{ payload.values | default('-') }}", "- -"),
        ("{{ payload | verbatim }}", PAYLOAD),
    ],
)
def test_a_template_reaches_json_in_a_string(shown, template, expected):
    assert shown(template, chat=[CHAT], payload=[PAYLOAD]) == [expected]


@pytest.mark.parametrize("form", [dict, json.dumps])
def test_no_way_to_build_a_text_shows_a_python_repr(shown, form):
    whole, inner = '{"note": null, "tags": ["a"]}', '["a"]'
    whole = whole.replace('"note": null, ', "") if form is dict else whole
    expected = {
        "'{}'.format(x)": whole,
        "'{v}'.format(v=x)": whole,
        "'%s' % x": whole,
        "'' ~ x ~ x.get('note')": whole,
        "'{0.tags}'.format(x)": inner,
        "'{tags}{note}'.format(**x)": inner,
        "'{tags!s}'.format_map(x)": inner,
        "'%(tags)s' % x": inner,
        "'%(v)s' | format(v=x.tags)": inner,
        "'-' | replace('-', x.tags)": inner,
        "['', ''] | join(x.tags)": inner,
        "'{:.1f} {{}}'.format(x.tags | length)": "1.0 {}",
    }
    template = "|".join(f"{{{{ {expression} }}}}" for expression in expected)
    [text] = shown(template, x=[form({"note": None, "tags": ["a"]})])
    assert text.split("|") == list(expected.values())


def test_json_is_decoded_row_by_row_at_any_depth(shown):
    said = 'He said "満席"\nand left'
    rows = [
        "Plain \\n words",
        json.dumps(said),
        json.dumps({"z": "満席", "a": None}),
        json.dumps({"body": json.dumps({"note": said})}),
        json.dumps(CHAT),
        json.dumps({"role": "tool", "content": json.dumps(["満席"])}),
        json.dumps({"role": "assistant", "tool_calls": [call("c1", "東京")]}),
    ]
    assert shown("{{ text }}", text=rows) == [
        rows[0],
        said,
        '{"z": "満席", "a": null}',
        f'{{"body": """{{"note": """{said}"""}}"""}}',
        "user: Two seats?\n\nassistant: 満席",
        'tool: ["満席"]',
        'assistant: [calls seats({"city": "東京"})]',
    ]


def test_plain_text_and_json_that_is_the_answer_stay_as_written(shown):
    rows = [
        *("42", "null", "[]", "[1] see note", '"quoted"', '{"cut": "of', "[" * 2000),
        '{"b":1.10,"a":null,"b":1e400, "n":123456789012345678901234567890}',
        *("x" * 3000, "ACGT" * 900, "0123456789abcdef" * 99, "Try data:image/png;base64,AAAA"),
        '{"source": {"data": "internal"}, "file": {"data": "contacts"}}',
        base64.b64encode(b"Please decode these words. " * 20).decode(),
    ]
    assert shown("{{ text }}", text=rows) == rows


def test_string_methods_and_filters_work_on_plain_text(shown):
    template = "{{ text.strip() }}|{{ text[:4] }}|{{ text | length }}|{{ text.title() }}"
    assert shown(template, text=["[1] a note "]) == ["[1] a note|[1] |11|[1] A Note "]


SOURCE = {"type": "base64", "media_type": "image/png", "data": B64}
IMAGE = {"type": "image", "source": SOURCE}
ATTACHMENTS = [
    [user({"type": "image_url", "image_url": {"url": URL}})],
    {"model": "m", "messages": [user({"type": "input_image", "image_url": URL})]},
    [user({"type": "input_file", "filename": "a.png", "file_data": URL})],
    [user(IMAGE)],
    [user({"type": "tool_result", "tool_use_id": "c1", "content": [IMAGE]})],
    [{"role": "user", "parts": [{"inlineData": {"mimeType": "image/png", "data": B64}}]}],
    [user({"image": {"format": "png", "source": {"bytes": B64}}})],
    [user({"image": {"format": "png", "source": {"bytes": str(PNG)}}})],
    [{"role": "user", "parts": [{"type": "blob", "modality": "image", "content": B64}]}],
    [{"type": "human", "content": [{"type": "image", "base64": B64}]}],
    [{"role": "assistant", "content": None, "audio": {"data": B64, "transcript": "Hello"}}],
    [{"role": "user", "content": "Look", "images": [B64]}],
    [{"role": "tool", "content": json.dumps({"screenshot": B64})}],
    {"unknown": [{"shape": B64}]},
    {"file": {"type": "Buffer", "data": list(PNG)}},
]


def test_an_attachment_is_a_placeholder_wherever_it_is(shown):
    rows = [json.dumps(shape) for shape in ATTACHMENTS]
    wrapped = base64.encodebytes(PNG).decode()
    rows += [B64, wrapped, URL, f"See ![it]({URL}).", f"Mail\n\n{wrapped}\nBye", str([IMAGE])]
    rows.append(json.dumps([user(IMAGE)]).replace("/", "\\/")[:-4])
    texts = shown("{{ text }}", text=rows)
    assert [t[:200] for t in texts if FACTS not in t or len(t) > 200] == []
    assert texts[2] == f"user: [input_file: {FACTS}, a.png]"
    assert texts[-4] == f"See ![it]([attachment: {FACTS}])."


def test_bytes_are_a_placeholder_unless_they_are_text(shown):
    files = [{"bytes": PNG, "path": "a.png"}, {"bytes": PNG[:-1] + b"!", "path": "a.png"}]
    first, second = shown("{{ raw }} {{ file }}", raw=[PNG, b"caf\xc3\xa9"], file=files)
    assert first == f'[attachment: {FACTS}] {{"bytes": "[attachment: {FACTS}]", "path": "a.png"}}'
    assert second.startswith("café {") and FACTS not in second


ARGS = {"city": "Oslo"}
CALLED = 'assistant: [calls seats({"city": "Oslo"})]'
LANGCHAIN_CALL = {"name": "seats", "args": ARGS, "id": "c1", "type": "tool_call"}
OPENAI = f"user: Seats?\n\n{CALLED}\n\ntool: 7"
IN_A_PART = f"user: Seats?\n\n{CALLED}\n\nuser: [tool result: 7]"
SHAPES = {
    "openai": (
        [
            {"role": "user", "content": "Seats?"},
            {"role": "assistant", "content": None, "tool_calls": [call("c1", "Oslo")]},
            {"role": "tool", "tool_call_id": "c1", "content": "7"},
        ],
        OPENAI,
    ),
    "responses": (
        [
            user({"type": "input_text", "text": "Seats?"}),
            {"type": "function_call", "call_id": "c1", **call("c1", "Oslo")["function"]},
            {"type": "function_call_output", "call_id": "c1", "output": "7"},
        ],
        f"user: Seats?\n\n{CALLED}\n\ntool: [tool result: 7]",
    ),
    "anthropic": (
        [
            user(text("Seats?")),
            assistant({"type": "tool_use", "id": "c1", "name": "seats", "input": ARGS}),
            user({"type": "tool_result", "tool_use_id": "c1", "content": "7"}),
        ],
        IN_A_PART,
    ),
    "gemini": (
        [
            {"parts": [{"text": "Seats?"}]},
            {"role": "model", "parts": [{"functionCall": {"name": "seats", "args": ARGS}}]},
            {
                "role": "user",
                "parts": [{"functionResponse": {"name": "seats", "response": {"n": 7}}}],
            },
        ],
        'user: Seats?\n\nmodel: [calls seats({"city": "Oslo"})]\n\n'
        'user: [tool result from seats: {"n": 7}]',
    ),
    "bedrock": (
        [
            user({"text": "Seats?"}),
            assistant({"toolUse": {"toolUseId": "c1", "name": "seats", "input": ARGS}}),
            user({"toolResult": {"toolUseId": "c1", "content": [{"text": "7"}]}}),
        ],
        IN_A_PART,
    ),
    "langchain_dumpd": (
        [
            dumpd("HumanMessage", content="Seats?", type="human"),
            dumpd("AIMessage", content="", tool_calls=[LANGCHAIN_CALL], invalid_tool_calls=[]),
            dumpd("ToolMessage", content="7", tool_call_id="c1"),
        ],
        OPENAI,
    ),
    "langchain_dict": (
        [
            {"type": "human", "data": {"content": "Seats?", "type": "human", "id": "m1"}},
            {"type": "ai", "data": {"content": "", "tool_calls": [LANGCHAIN_CALL]}},
            {"type": "tool", "data": {"content": "7", "tool_call_id": "c1"}},
        ],
        OPENAI,
    ),
    "opentelemetry": (
        [
            {"role": "user", "parts": [{"type": "text", "content": "Seats?"}]},
            {
                "role": "assistant",
                "parts": [{"type": "tool_call", "id": "c1", "name": "seats", "arguments": ARGS}],
            },
            {"role": "tool", "parts": [{"type": "tool_call_response", "id": "c1", "response": 7}]},
        ],
        f"user: Seats?\n\n{CALLED}\n\ntool: [tool result: 7]",
    ),
}
FORMS = {
    "json": lambda value: [json.dumps(value)],
    "struct": lambda value: [value],
    "struct with empty strings": lambda value: [padded(pa.scalar(value))],
}


def padded(scalar):
    if pa.types.is_string(scalar.type):
        return scalar.as_py() or ""
    if scalar.is_valid and pa.types.is_struct(scalar.type):
        return {name: padded(inner) for name, inner in scalar.items()}
    if scalar.is_valid and pa.types.is_list(scalar.type):
        return [padded(inner) for inner in scalar.values]
    return scalar.as_py()


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("shape", SHAPES)
def test_init_writes_a_config_that_shows_each_shape_as_a_transcript(project, shape, form):
    messages, expected = SHAPES[shape]
    write(project, trace=FORMS[form](messages))
    judgelib.init(project.folder / "logs", project.folder / "new.yaml")
    plan = judgelib.plan(judgelib.load_config(project.folder / "new.yaml"), project.day)
    assert plan.criteria[0].user_prompt == f"<trace>\nTrace: {expected}\n</trace>"


def test_a_request_and_its_response_are_one_transcript(shown):
    asked, answer = {"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello"}
    rows = [
        {
            "response": {"choices": [{"message": answer, "finish_reason": "length"}]},
            "request": json.dumps({"messages": [asked], "model": "m", "system": "Be kind"}),
        },
        {"output": [answer], "input": "Hi", "instructions": "Be kind"},
        {"contents": [asked], "systemInstruction": {"parts": [{"text": "Be kind"}]}},
        {"answer": "Fine", "question": "And you?", "history": [asked]},
    ]
    assert shown("{{ text }}", text=[json.dumps(row) for row in rows]) == [
        "[request]\n[model: m]\n\nsystem: Be kind\n\nuser: Hi\n\n"
        "[response]\n[choices]\n[finish_reason: length]\n\nassistant: Hello",
        "system: Be kind\n\nuser: Hi\n\n[output]\n\nassistant: Hello",
        "system: Be kind\n\nuser: Hi",
        "[history]\n\nuser: Hi\n\n[question: And you?]\n[answer: Fine]",
    ]


def test_parallel_results_are_tied_to_their_calls(shown):
    def chat(first, second):
        return [
            {"role": "assistant", "content": "", "tool_calls": [call("c1", "A"), call("c2", "B")]},
            {"role": "tool", "tool_call_id": first, "content": "1"},
            {"role": "tool", "tool_call_id": second, "content": "9"},
        ]

    expected = (
        'assistant: [calls seats({"city": "A"}) with id c1]\n'
        '[calls seats({"city": "B"}) with id c2]'
        "\n\ntool: [answers call %s]\n1\n\ntool: [answers call %s]\n9"
    )
    orders = [("c1", "c2"), ("c2", "c1")]
    texts = shown("{{ text }}", text=[chat(*order) for order in orders])
    assert texts == [expected % order for order in orders]


def test_every_part_stays_and_is_marked_for_what_it_is(shown):
    parts = [
        (text("Up", citations=[{"url": "a.test"}]), 'Up\n[citations: [{"url": "a.test"}]]'),
        ({"type": "reasoning", "text": "Hm"}, "[reasoning: Hm]"),
        ({"type": "thinking", "thinking": "Hm"}, "[thinking: Hm]"),
        ({"text": "Hm", "thought": True}, "[reasoning: Hm]"),
        ({"reasoningContent": {"reasoningText": {"text": "Hm"}}}, "[reasoning: Hm]"),
        ({"type": "refusal", "refusal": "No"}, "[refusal: No]"),
        ({"type": "tool_use", "text": "", "name": "wipe"}, "[calls wipe()]"),
        ({"type": "tool_use", "name": "set", "input": {"to": ""}}, '[calls set({"to": ""})]'),
        ({"type": "tool_result", "content": {"hit": None}}, '[tool result: {"hit": null}]'),
        ({"type": "tool_result", "is_error": True}, "[tool result: [is_error: true]]"),
        ({"type": "image_url", "image_url": {"url": "a.test/1"}}, "[image_url: a.test/1]"),
        ({"type": "novel", "count": 0}, "[novel: [count: 0]]"),
    ]
    texts = shown("{{ text }}", text=[json.dumps(assistant(part)) for part, _ in parts])
    assert texts == [f"assistant: {expected}" for _, expected in parts]


def test_the_labelling_page_lays_out_the_turns_that_the_judge_reads(project):
    messages, expected = SHAPES["bedrock"]
    write(project, text=[json.dumps({"messages": messages})])
    with serving(project.config) as url, Labeller(url, "a", criterion="good") as labeller:
        labeller.look()
    page = html.unescape(labeller.page)
    assert re.findall(r'data-role="(\w+)"', page) == ["user", "call", "result"]
    assert f"<pre>{expected}</pre>" in page


def test_the_labelling_page_passes_over_rows_that_cannot_be_rendered(project):
    rows = ['{"answer": "cut', '{"answer":' + "[" * 600 + "]" * 600 + "}", "{}", '{"answer": "Ok"}']
    write(project, text=rows, due=pa.array([2**31 - 1, 0, 0, 0], pa.date32()))
    project.set(criteria__good__input="{{ text.answer }}")
    with serving(project.config) as url, Labeller(url, "a", criterion="good") as labeller:
        assert labeller.look() == "t3"
        labeller.do("save", id="t3", label="pass")
        assert labeller.look() is None


@pytest.mark.parametrize(
    "template",
    [
        "{% for i in range(99999) %}{% for j in range(99999) %}{% endfor %}{% endfor %}",
        "{% for a in text %}{% for b in text %}{% for c in text %}{% for d in text if 0 %}"
        + "{% endfor %}" * 4,
        "{% macro m(n) %}{% if n %}{{ m(n - 1) }}{{ m(n - 1) }}{% endif %}{% endmacro %}"
        "{{ m(40) }}",
        "{% macro m() %}{{ m() }}{% endmacro %}{{ m() }}",
        "{% for i in [1, 2] recursive %}{{ loop([1, 2]) }}{% endfor %}",
        "{% set n = namespace(s='x') %}{% for i in range(99) %}{% set n.s = n.s ~ n.s %}"
        "{% endfor %}",
        "{% set n = namespace(s=1) %}{% for i in range(99) %}{% set n.s = [n.s, n.s] %}"
        "{% endfor %}{{ n.s }}",
        "{% set n = namespace(s=9) %}{% for i in range(99) %}{% set n.s = n.s * n.s %}{% endfor %}",
        "{% for i in range(50000) %}" + "words " * 50 + "{% endfor %}",
        "{{ 'x' * 10**10 }}",
        "{{ [[0] * 9999] * 9999 }}",
        "{{ 9**(9**9) }}",
        "{{ 'x' | center(9999999999) }}",
        "{{ text | indent(width=10**10) }}",
        "{{ text.ljust(10**10) }}",
        "{{ [1] | slice(10**10) | list }}",
        "{{ '%9999999999s' % 1 }}",
        "{{ '{:{}}'.format(1, 10**10) }}",
        "{{ ('x' * 99999) | replace('x', 'y' * 99999) }}",
        "{{ range(30000) | join('y' * 999999) }}",
        "{{ range(10**9) | list }}",
        "{{ ('a' * 900000) | wordwrap(1) | length }}",
        "{{ ('a ' * 400000) | wordwrap | length }}",
        "{{ ('<!--a-->' * 100000) | striptags }}",
        "{{ (')' * 50000 ~ 'a)') | urlize }}",
    ],
)
def test_a_runaway_template_is_refused(project, server, template):
    project.write_logs(200)
    project.set(criteria__good__input="{{ text }}" + template)
    result = project.cli("run", "--date", project.day, "--uncalibrated", code=2)
    assert "over its limit" in result.output
    assert server.calls == 0


SLOW = "{{ text }}{% for i in range(30000) %}{{ i % 1 or '' }}{% endfor %}"


# With one core, rows are rendered in the main thread.
@pytest.mark.parametrize(
    ("cores", "engine"),
    [("1", "local"), ("2", "local"), pytest.param("2", "ray", marks=pytest.mark.extra)],
)
def test_a_slow_template_ends_on_a_signal(project, server, cores, engine):
    project.write_logs(5000)
    project.set(criteria__good__input=SLOW)
    env = os.environ | {"POLARS_MAX_THREADS": cores}
    options = "--date", project.day, "--uncalibrated", "--engine", engine
    with project.spawn("run", *options, env=env) as run:
        try:
            with pytest.raises(subprocess.TimeoutExpired):
                run.wait(5)
            run.terminate()
            assert run.wait(30) in (3, -signal.SIGTERM), run.stderr.read()
        finally:
            run.kill()
    assert server.calls == 0


def test_a_long_trace_is_within_the_limits_of_a_busy_template(shown):
    chat = [{"role": "user", "content": f"{n} " + "word " * 20} for n in range(400)]
    template = (
        "{% for m in text %}{% for other in text if other.content == m.content %}"
        "{{ other.content[:1] | upper }}{% endfor %}{% endfor %}"
    )
    assert shown(template, text=[json.dumps(chat)]) == ["".join(str(n)[0] for n in range(400))]


@pytest.mark.parametrize(
    ("asked", "answered"),
    [
        ("human_message", "ai_message"),
        ("prompt", "reply"),
        ("user", "assistant"),
        ("human", "bot"),
        ("customerText", "agentText"),
        ("q", "a"),
        ("gen_ai.prompt", "gen_ai.completion"),
        ("instruction", "generated_text"),
        ("frage", "antwort"),
        ("source", "translation"),
        ("customer_email", "summary"),
        ("problem", "generated_code"),
    ],
)
def test_init_shows_both_sides_and_no_ids_bytes_or_verdicts(project, asked, answered):
    numbers = range(30)
    columns = {
        answered: [f"It is {n}" for n in numbers],
        asked: [f"What is {n}?" for n in numbers],
        "context.trace_id": [f"trace{n}" for n in numbers],
        "messageId": [f"m{n}" for n in numbers],
        "request": [hashlib.sha256(bytes(n)).hexdigest() for n in numbers],
        "context": [{"span": f"s{n}"} for n in numbers],
        "prompt_version": ["new", "old"] * 15,
        "input_tokens": list(numbers),
        "user_name": [f"Ann {'AB'[n % 2]}" for n in numbers],
        "input_image": [{"bytes": PNG, "path": "my cat.png"}] * 30,
        "input_audio": [B64] * 30,
        "human_feedback": [f"I liked answer {n}" for n in numbers],
    }
    write(project, **columns)
    judgelib.init(project.folder / "logs", project.folder / "new.yaml")
    config = project.folder / "new.yaml"
    prompt = judgelib.plan(judgelib.load_config(config), project.day).criteria[0].user_prompt
    assert sorted(re.findall(r": (.*)", prompt)) == ["It is 0", "What is 0?"]
    assert asked == "frage" or prompt.index("What is") < prompt.index("It is")


@pytest.mark.parametrize("holds_texts", [False, True])
def test_init_finds_an_id_inside_a_struct(project, holds_texts):
    texts = [{"question": f"What is {n}?", "answer": f"n{n}"} for n in range(30)]
    spans = [
        {"span_id": f"s{n}", "session_id": f"c{n // 3}", "human_label": "It is right"}
        | (texts[n] if holds_texts else {})
        for n in range(30)
    ]
    rows = [
        {"at": datetime(2027, 1, 1, 12, tzinfo=UTC), "span": span} | ({} if holds_texts else text)
        for span, text in zip(spans, texts, strict=True)
    ]
    pq.write_table(pa.Table.from_pylist(rows), project.folder / "logs.parquet")
    judgelib.init(project.folder / "logs.parquet", project.folder / "new.yaml")
    config = judgelib.load_config(project.folder / "new.yaml")
    assert (config.logs.id, config.logs.cluster) == ("span.span_id", "span.session_id")
    prompt = judgelib.plan(config, project.day).criteria[0].user_prompt
    assert re.findall(r": (.*)", prompt) == ["What is 0?", "n0"]

    (project.folder / "labels.csv").write_text("id,label\ns1,pass\n")
    judgelib.import_labels(config, project.folder / "labels.csv")
    with serving(config) as url, Labeller(url, "a", criterion="quality") as labeller:
        assert f"What is {labeller.look()[1:]}?" in labeller.page
