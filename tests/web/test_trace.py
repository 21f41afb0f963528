"""How a trace is shown: its formats, its Markdown, and the marks of what the judge sees."""

import json
import random
import re
from html.parser import HTMLParser
from itertools import count, product

import pytest

from judgelib.config import Config
from judgelib.labelling.layout.trace import lay_out
from judgelib.labels.items import ItemView
from judgelib.labels.records import Item
from judgelib.web.pages import _TEMPLATES
from judgelib.web.trace import markdown
from tests.labels.bench import trace
from tests.web.site import MARKUP, serving

TAGS = {
    *("div", "section", "p", "span", "b", "small", "pre", "code", "mark", "details", "summary"),
    *("em", "strong", "s", "ul", "ol", "li", "blockquote", "hr"),
    *("table", "thead", "tbody", "tr", "th", "td"),
}
ATTRIBUTES = {"class", "dir", "tabindex", "data-role", "data-seen"}
ARGUMENTS = '{"z":1.10,"n":123456789012345678901234567890,"n":2,"city":"Z\\u00fcrich"}'
RESULT = json.dumps({"body": json.dumps({"ok": True, "more": json.dumps({"sky": "cl\xe9ar"})})})


def view_of(template, redact=(), **criterion):
    tree = {
        "logs": {"path": "logs", "id": "id", "time": "at"},
        "store": "store",
        "endpoint": {"base_url": "http://127.0.0.1:9/v1", "model": "simulated-judge"},
        "criteria": {"good": {"rubric": "Good?", "input": template} | criterion},
        "redact": list(redact),
    }
    return ItemView(Config.model_validate(tree), "good")


def blocks(view, **fields):
    return [block for part in lay_out(view, Item("1", fields)) for block in part.blocks]


def show(view, **fields):
    item = Item("1", fields)
    return str(_TEMPLATES.get_template("trace.html").module.show(lay_out(view, item), ""))


def said(*texts):
    return [{"role": ("user", "assistant")[n % 2], "content": text} for n, text in enumerate(texts)]


class Read(HTMLParser):
    """The text of a page, less its sources, having checked each element."""

    def __init__(self, html):
        super().__init__()
        self.text, self._open = "", []
        self.feed(html)
        assert self._open == []

    def handle_starttag(self, tag, attrs):
        assert tag in TAGS
        assert all(name in ATTRIBUTES and re.fullmatch("[a-z0 -]+", value) for name, value in attrs)
        self._open += [] if tag == "hr" else [(tag, dict(attrs).get("class"))]

    def handle_endtag(self, tag):
        assert self._open.pop()[0] == tag

    def handle_comment(self, data):
        raise AssertionError(data)

    def handle_data(self, data):
        if not {("details", "source"), ("span", "preview")} & set(self._open):
            self.text += data


@pytest.fixture(scope="module")
def whole():
    return view_of("{{ chat }}")


OPENAI = [
    {
        "role": "assistant",
        "tool_calls": [{"id": "c", "function": {"name": "look", "arguments": ARGUMENTS}}],
    },
    {"role": "tool", "tool_call_id": "c", "content": RESULT},
]
# An object's 1.10 and repeated keys survive only where it lies in a string.
FORMATS = {
    "openai": OPENAI,
    "encoded twice": json.dumps(json.dumps(OPENAI)),
    "responses": [
        {"type": "function_call", "call_id": "c", "name": "look", "arguments": ARGUMENTS},
        {"type": "function_call_output", "call_id": "c", "output": RESULT},
    ],
    "anthropic": json.dumps(
        [
            {"role": "assistant", "content": [{"type": "tool_use", "name": "look", "input": "@"}]},
            {"role": "user", "content": [{"type": "tool_result", "content": RESULT}]},
        ]
    ).replace('"@"', ARGUMENTS),
    "gemini": json.dumps(
        [
            {"role": "model", "parts": [{"functionCall": {"name": "look", "args": "@"}}]},
            {"role": "user", "parts": [{"functionResponse": {"name": "look", "response": RESULT}}]},
        ]
    ).replace('"@"', ARGUMENTS),
    "langchain": json.dumps(
        [
            {"type": "ai", "content": "", "tool_calls": [{"name": "look", "args": "@", "id": "c"}]},
            {"type": "tool", "content": RESULT, "tool_call_id": "c"},
        ]
    ).replace('"@"', ARGUMENTS),
    "rows of messages": OPENAI,
    "rows of spans": [{"kind": "tool", "name": "look", "input": ARGUMENTS, "output": RESULT}],
}


@pytest.mark.parametrize("form", FORMATS)
def test_a_call_and_its_result_are_decoded_and_indented_as_they_were_logged(whole, form):
    view = view_of("{{ rows | transcript }}") if form.startswith("rows") else whole
    fields = dict.fromkeys(("chat", "rows"), FORMATS[form])
    assert [(b.kind, b.tool, b.seen) for b in blocks(view, **fields)] == [
        ("call", "look", ""),
        ("result", "look", ""),
    ]
    assert blocks(view, **fields)[0].logged == ARGUMENTS
    text = Read(show(view, **fields)).text
    assert '"z": 1.10,\n  "n": 123456789012345678901234567890,\n  "n": 2,\n  "city": "Zü' in text
    assert '"body": """{\n    "ok": true,\n    "more": """{"sky": "cléar"}"""\n  }"""' in text


def test_parallel_results_are_named_for_their_own_calls_or_not_at_all(whole):
    def names(*ids):
        calls = [{"id": id_, "name": f"tool_{n}", "args": "{}"} for n, id_ in enumerate(ids)]
        results = [{"role": "tool", "tool_call_id": id_, "content": ""} for id_ in ids[::-1]]
        found = blocks(whole, chat=[{"role": "assistant", "tool_calls": calls}, *results])
        return [(block.tool, block.text) for block in found[2:]]

    assert names("a", "b") == [("tool_1", ""), ("tool_0", "")]
    assert names("", "") == [("", ""), ("", "")]


@pytest.mark.parametrize(
    "text",
    [
        '[docs](https://example.com/a_b_c "a title") ![cat](https://example.com/cat.png)',
        "[ref]: https://example.com 'unused'",
        "<!-- aside --> <b>bold</b> <https://example.com> &amp; &#64;",
        "2*3*4, a**2 + b**2, __init__, _private_, src/*.py or lib/*.js, C:\\*\\_x",
        "7. seven",
        "- 5",
        "## A heading",
        "def f():\n    return 1",
        "| a |\n|---|\n| b | one too many |",
        "> " * 30 + "deep",
    ],
)
def test_markdown_hides_nothing(whole, text):
    html = show(whole, chat=said(f"**Look**\n\n{text}"))
    assert text in Read(html).text


def test_markdown_is_rendered_and_invisible_characters_are_named(whole):
    text = "3. **a** *b* `c`\n9. ~~d~~\n\n```py\nif x:\n    y\n```\n| e |\n|--:|\n| f\u202e |"
    html = show(whole, chat=said(text))
    assert "<strong>a</strong> <em>b</em> <code>c</code>" in html
    assert "<code>if x:\n    y\n</code>" in html
    assert '<td class="right">f<span class="control">U+202E</span></td>' in html
    assert "9. d" in Read(html).text
    assert "\u202e" not in html + show(whole, chat=said("\u202e" * 99))


PIECES = [
    *("\n", "\n\n", "\r", " ", " ", "    ", "\t", "*", "**", "_", "~~", "`", "```", "# ", "> "),
    *("- ", "1. ", "|", "\n|-|-|\n", "\n---\n", "[", "]", "](", "![", ")", "]: ", "(http://", "\\"),
    *("<", ">", "<!--", "-->", "&", '"', '"""', "'", "{", "}", ":", ",", "\0", "\u202e", "\u2028"),
    *(MARKUP, "</pre>", '" onclick="', "(javascript:", "[calls ", "[tool result: "),
]


WORD = re.compile(r"w\d{6}")


def random_chat(rng):
    """Each of its words is different, so that one can tell where it ends up."""
    numbers = count(10**5)

    def text():
        pieces = (rng.choice(PIECES) if rng.random() < 0.7 else "" for _ in range(30))
        return "".join(piece or f"w{next(numbers)}" for piece in pieces)

    def data(levels=2):
        inner = {text()[:40]: data(levels - 1), "list": [text(), 1]} if levels else text()
        return json.dumps(inner) if rng.random() < 0.5 else inner

    calls = [{"id": text(), "name": text(), "arguments": data()} for _ in range(2)]
    return [
        *said(text(), text(), text(), text()),
        {"role": text(), "tool_calls": calls},
        {"role": "tool", "tool_call_id": text(), "content": rng.choice([text, data])()},
    ]


def test_no_text_makes_an_element_of_its_own_or_loses_a_word(whole):
    rng, cut = random.Random(17), view_of("{{ chat }}", truncate={"max_chars": 700})
    for view in [whole, whole, cut] * 30:
        chat = random_chat(rng)
        shown = Read(show(view, chat=chat)).text
        assert set(WORD.findall(json.dumps(chat))) <= set(WORD.findall(shown))


def test_no_mark_is_wrong():
    rng, marks = random.Random(17), set()
    templates = "chat", "chat[1::2]", "chat[4].tool_calls[0].arguments", "chat[2].content[40:]"
    for template, most in product(templates, (100, 700, 9000)):
        view = view_of("{{ " + template + " }}", truncate={"max_chars": most})
        for chat in (random_chat(rng) for _ in range(4)):
            judged = set(WORD.findall(view.text(Item("1", {"chat": chat}))))
            for block in blocks(view, chat=chat):
                marks.add(block.seen)
                words = set(WORD.findall(block.text))
                assert block.seen not in ("", "all") or words <= judged
                assert block.seen != "none" or words.isdisjoint(judged)
                assert set(WORD.findall(mark(block))) <= judged
    assert marks >= {"", "all", "part", "none"}


CHAT = said("Yes", "Shall I book it?", "Yes", "<think>Hm.</think>It is booked.")


@pytest.mark.parametrize(
    ("template", "expected"),
    [
        ("{{ chat }}", ["", "", "", ""]),
        ("{% for m in chat %}{{ m.content | upper }}{% endfor %}", ["", "", "", ""]),
        ("{{ chat[-1].content }}", ["none", "none", "none", "all"]),
        ("Yes or no? {{ chat[-2:] }}", ["none", "none", "all", "all"]),
        ("{{ chat | selectattr('role', 'eq', 'user') | list }}", ["all", "none", "all", "none"]),
        ("{{ chat[1].content[:7] }}", ["none", "Shall I", "none", "none"]),
        ("{{ chat[3].content.split('</think>')[1] }}", ["none", "none", "none", "It is booked"]),
        ("{{ chat | map(attribute='content') | unique | list }}", ["unknown"] * 4),
        ("{{ chat[0] | tojson }}", ["unknown"] * 4),
    ],
)
@pytest.mark.parametrize("logged_as", [list, json.dumps])
def test_what_a_template_picks_is_marked_even_where_turns_repeat(template, expected, logged_as):
    assert list(map(mark, blocks(view_of(template), chat=logged_as(CHAT)))) == expected


def mark(block):
    return "|".join(block.text[start:stop] for start, stop in block.seen_spans) or block.seen


@pytest.mark.parametrize(
    ("template", "keep", "kept", "expected"),
    [
        ("{{ chat }}", "start", 31, ["all", "Shall I b", "none", "none"]),
        ("{{ chat }}", "ends", 130, ["all", "none", "none", "k>It is booked."]),
        ("{{ chat[1:] }}", "start", 31, ["none", "all", "none", "none"]),
        ("{{ chat }} {{ chat[1].content }}", "end", 30, ["none", "all", "none", "It is booked"]),
    ],
)
def test_what_is_cut_is_marked(template, keep, kept, expected):
    rule = "=" * 100
    view = view_of(rule + template + rule, truncate={"max_chars": 100 + kept, "keep": keep})
    assert list(map(mark, blocks(view, chat=CHAT))) == expected


def test_a_field_of_json_is_underlined_and_a_number_is_never_called_unseen():
    order = '{"title": "Caf\\u00e9 table", "price": 5, "note": "fragile"}'
    assert "<mark>Café table</mark>" in show(view_of("{{ order.title }}"), order=order)
    assert mark(*blocks(view_of("{{ order.price }}"), order=order)) == "unknown"
    view = view_of("{{ answer }}{% if answer == 'x' %}{{ hint }}{% endif %}")
    assert list(map(mark, blocks(view, answer="yes", hint="yes"))) == ["all", "none"]


def test_nothing_shows_that_is_redacted_or_in_no_column_of_the_template():
    chat = said("I am pat@example.com", "Hello")
    html = show(view_of("{{ chat[-1].content }}", ["email"]), chat=chat, other="hidden")
    assert ("I am [email]" in html, "pat@" in html, "hidden" in html) == (True, False, False)
    assert "hidden" not in show(view_of("PIN {{ pin }}", [{"pattern": r"PIN \w+"}]), pin="hidden")
    rows = [message | {"notes": "hidden"} for message in chat]
    view = view_of("{% for row in rows[1:] %}{{ row.role }} {{ row.content }}{% endfor %}")
    assert [(b.text, b.seen) for b in blocks(view, rows=rows)] == [
        ("I am pat@example.com", "none"),
        ("Hello", "all"),
    ]


def test_what_the_judge_sees_beside_a_transcript_is_shown_too():
    view = view_of("{{ rows | transcript }} Plan: {{ rows[0].plan }}")
    assert "Plan: gold" in show(view, rows=[said("Hi")[0] | {"plan": "gold"}])


def test_work_is_bounded_and_the_words_still_show(whole, monkeypatch):
    parsed = []
    monkeypatch.setattr(markdown, "markdown", parsed.append)
    table = "|a" * 200 + "\n" + "|-" * 200 + "\n" + "a\n" * 200
    show(whole, chat=said(table, "*a " * 20_000, *[f"`{n}` {'x ' * 5000}" for n in range(20)]))
    assert [text[:4] for text in parsed] == [f"`{n}`" for n in range(19, 14, -1)]
    for chat in said("word " * 250_000), said(*["hi"] * 5001):
        assert [block.kind for block in blocks(whole, chat=chat)] == ["raw"]
    assert "[" * 5000 in show(whole, chat=[{"role": "tool", "content": "[" * 5000}])


@pytest.mark.browser
def test_a_chat_with_tool_calls_code_and_markdown_is_readable_and_marked(bench, page):
    from tests.web.browser import check_page, expect, log_in

    table = f"|{'column|' * 20}\n|{'-|' * 20}\n"
    answer = f"# Done\n**So** ![a](http://example.com/a.png)\n```\nif x:\n    y\n```\n{table}"
    result = {"type": "tool_result", "content": json.dumps([{"seat": n} for n in range(40)])}
    chat = [{"role": "system", "content": "Be kind. " * 99}, *said(MARKUP), OPENAI[0]]
    chat += said([result], answer)
    bench.write_logs([trace(1) | {"chat": json.dumps(chat)}])
    with serving(bench.configure(criterion={"input": "{{ chat[-1].content }}"})) as url:
        log_in(page, f"{url}/label?queue=new")
        system, user, call, result, reply = (
            page.locator(f"#trace .turn[data-role={role}]")
            for role in ("system", "user", "call", "result", "assistant")
        )
        expect(user).to_have_count(1)
        expect(user).to_contain_text(MARKUP)
        assert '"n": 2,\n  "city": "Zürich"\n}' in call.inner_text()
        expect(system.locator(".text")).to_be_hidden()
        result.get_by_text("42 lines").click()
        assert result.locator(".fold pre").bounding_box()["height"] > 42 * 15
        expect(call).to_contain_text("Judge does not see this")
        expect(reply).to_contain_text("Judge sees this")
        expect(reply.locator("strong")).to_have_text("So")
        expect(page.locator(".turn :is(a, img, script, h1, h2, [id])")).to_have_count(0)
        check_page(page, "trace")
        reply.get_by_text("Source").click()
        assert answer.strip() in reply.inner_text()
        expect(reply.locator("table")).to_be_hidden()
