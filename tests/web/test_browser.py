"""The labelling page in Chromium. Its clock is moved by hand wherever the time matters."""

import threading

import pytest

import judgelib
from judgelib.labelling.page import holds
from judgelib.testing import verdict
from tests.labelling.drawing import drawn, publish
from tests.labels.bench import NAME, RUBRIC, STRICTER, lenient_judge, trace
from tests.web.browser import check_page, expect, log_in
from tests.web.site import MARKUP, serving

pytestmark = pytest.mark.browser

INLINE = {"enabled": True, "compute_on_demand": True}
BOTH = {"rubric": RUBRIC, "input": "Q: {{ question }}\nA: {{ answer }}"}
expect.set_options(timeout=30_000)


def start(page, url, name="annotator 1"):
    page.clock.install()
    log_in(page, url, name)
    return shown(page)


def stop_clock(page):
    page.clock.pause_at(page.evaluate("Date.now()") / 1000 + 3600)


def shown(page):
    expect(page.locator(".question.active")).to_be_visible()
    return page.inner_text("#item")


def press(page, key, told=None, after=900):
    page.clock.fast_forward(after)
    page.keyboard.press(key)
    if told:
        expect(page.locator(".news")).to_contain_text(told)


def votes(bench, name=NAME):
    cast = bench.label_store().votes(name)
    return {id_: (v.label, v.note) for id_ in cast.ids() for v in cast.on(id_)}


def test_a_double_press_gives_one_label_and_a_note_outlasts_everything(bench, page):
    with serving(bench.config) as url:
        first = start(page, url)
        expect(page.locator("#why")).to_contain_text("is not published for any day")
        stop_clock(page)
        press(page, "1", f"Saved pass for correct on {first}.")
        press(page, "1", "A double press counts once", after=80)
        press(page, "2", "Too soon", after=170)
        second = shown(page)
        page.clock.fast_forward(400)
        page.get_by_role("button", name="fail").dblclick()
        expect(page.locator("#said")).to_contain_text(second)
        expect(page.locator("#hint")).to_contain_text("A double press counts once")
        assert votes(bench) == {first: ("pass", ""), second: ("fail", "")}
        page.clock.resume()

        third, note = shown(page), page.get_by_label("Note on correct")
        page.keyboard.type("nsuspect 1\n")
        press(page, "2", third)
        press(page, "u", "Took back fail")
        expect(note).to_have_value("suspect 1")
        press(page, "s", "Skipped")
        expect(note).to_have_value("")
        press(page, "u", "Took back the skip")
        page.reload()
        page.context.clear_cookies()
        shown(page)
        press(page, "1")
        expect(page.get_by_role("alert")).to_contain_text("pass was not saved")
        expect(page.locator("[aria-pressed=true]")).to_have_count(0)
        query = page.url.removeprefix(url)
    with serving(bench.config, port=int(url.rpartition(":")[2])):
        log_in(page, url + query)
        assert shown(page) == third
        press(page, "1", third)
    assert votes(bench)[third] == ("pass", "suspect 1")


def test_all_criteria_share_a_screen_and_a_part_labelled_trace_comes_first(bench, page):
    cited = {"rubric": "Is it cited?", "input": "{{ answer }}", "labels": ["yes", "no", "n/a"]}
    criteria = {NAME: BOTH, "tone": BOTH | {"rubric": "Is it kind?"}, "cited": cited}
    with serving(bench.configure(criteria=criteria)) as url:
        first = start(page, url)
        stop_clock(page)
        press(page, "1")
        press(page, "1", "A double press counts once", after=250)
        expect(page.locator(".rubric:visible")).to_contain_text("Is it kind?")
        press(page, "2", "nor did those right after it", after=350)  # meant for the third
        press(page, "2")
        press(page, "1", "Too soon", after=60)  # for another view of the trace
        expect(page.locator(".view:visible")).not_to_contain_text("Question")
        press(page, "s", "Skipped")
        page.get_by_role("button", name="Revisit 1 skipped").click()
        expect(page.locator("#item")).to_have_text(first)
        page.clock.resume()
    with serving(bench.config) as url:
        log_in(page, url)
        assert shown(page) == first
        expect(page.locator("[aria-pressed=true]")).to_have_count(2)
        press(page, "3", "Saved n/a for cited")
    assert [votes(bench, name) for name in criteria] == [
        {first: (label, "")} for label in ("pass", "fail", "n/a")
    ]


def test_numbers_are_typed_as_written_on_any_layout(bench, page):
    scales = {"ten": [*range(11)], "signed": [-2, -1, 0, 1, 2], "halves": [0, 0.5, 1]}
    criteria = {name: BOTH | {"labels": labels} for name, labels in scales.items()}
    session = page.context.new_cdp_session(page)

    def type_(*keys):
        page.clock.fast_forward(900)
        for key, code in keys:
            session.send("Input.dispatchKeyEvent", {"type": "keyDown", "key": key, "code": code})

    def given(id_):
        expect(page.locator("#item")).not_to_have_text(id_)
        return [votes(bench, name)[id_][0] for name in scales]

    with serving(bench.configure(criteria=criteria)) as url:
        id_ = start(page, url)
        stop_clock(page)
        type_(("è", "Digit7"), ("-", "Digit6"), ("é", "Digit2"))  # AZERTY
        type_(("Insert", "Numpad0"), ("Delete", "NumpadDecimal"), ("5", "Numpad5"))
        assert given(id_) == ["7", "-2", "0.5"]
        id_ = shown(page)
        type_(
            ("1", "Digit1"), ("0", "Digit0"), ("2", "Digit2"), ("0", "Digit0"), ("Enter", "Enter")
        )
        assert given(id_) == ["10", "2", "0"]
        type_(("1", "Digit1"))
        page.clock.run_for(1000)
        expect(page.locator("#said")).to_contain_text("Saved 1 for ten")
        type_(("1", "Digit1"), ("1", "Digit1"), ("0", "Digit0"))  # not 0 for the last criterion
        expect(page.locator("#hint")).to_contain_text("nor did those right after it")
        type_(("ы", "KeyS"))  # Russian
        expect(page.locator("#said")).to_contain_text("Skipped")
        type_(("u", "KeyF"))  # Dvorak
        expect(page.locator("#said")).to_contain_text("Took back the skip")
        assert len(votes(bench, "halves")) == 2


def test_people_on_the_drawn_stream_get_different_rows_and_are_told_of_a_tie(
    project, new_page, monkeypatch
):
    publish(project, 200)
    project.set(inline=INLINE)
    one, two = new_page(), new_page()
    with serving(project.config) as url:
        first = start(one, url)
        copy = one.context.new_page()
        copy.goto(one.url)
        expect(copy.locator("#said")).to_contain_text("is open in your other tab")
        assert len({first, shown(copy), start(two, url, "annotator 2")}) == 3
        expect(one.locator(".forecast")).to_contain_text("With 50 more labels")
        expect(one.locator(".judge")).to_have_count(0)

        with monkeypatch.context() as patch:  # the first has been away for long
            patch.setattr(holds, "HOLD_SECONDS", 0)
            press(two, "1", "Saved")
        assert shown(two) == first
        press(two, "1", first)
        expect(two.locator("#done")).to_have_text("2")
        press(one, "2", "annotator 2 labelled it meanwhile")
        expect(one.locator("#said")).to_contain_text("this needs a third person")
        one.get_by_role("link", name="Ties 1").click()
        expect(one.locator("#own-ties li")).to_have_text(
            f"{first}, good: this needs a third person"
        )
        one.locator("#own-ties a").click()
        expect(one.locator("main")).to_contain_text("annotator 2")

        two.context.clear_cookies()
        log_in(two, f"{url}/label?queue=ties", "annotator 3")
        assert shown(two) == first
        press(two, "2", "That settles the tie")
    assert drawn(project)[0][0].label == "fail"


def test_a_row_that_the_template_fails_on_is_passed_over(bench, page):
    bench.write_logs(trace(n) | {"answer": text} for n, text in enumerate(["{", '{"a": 1}']))
    bench.label([0, 1])
    with serving(bench.configure(criterion={"input": "{{ answer.a }}"})) as url:
        assert start(page, f"{url}/label?queue=second") == "t0001"
        press(page, "1", "Saved")
        expect(page.locator(".passed-over")).to_contain_text("Passed over 1 trace for correct")
        expect(page.locator(".passed-over p")).to_contain_text("t0000: The input template")


def test_a_hung_judge_stops_nothing_and_kappa_follows_align(bench, page, server):
    is_back = threading.Event()
    server.judge = lambda request: is_back.wait() and lenient_judge(request)
    bench.label(range(30), "dev")
    with serving(bench.configure(inline=INLINE)) as url:
        try:
            start(page, f"{url}/label?queue=second")
            for _ in range(8):  # more than the browser has connections
                expect(page.locator(".verdict")).to_contain_text("looking for its verdict")
                press(page, "2" if int(shown(page)[1:]) % 3 == 0 else "1", shown(page))
            assert page.request.get(f"{url}/admin/judge-alignment").ok
        finally:
            is_back.set()
        expect(page.locator(".accept")).to_be_visible()
        press(page, "a", "Saved pass for correct on t0008")
        page.goto(f"{url}/label?queue=ties")

        for rubric in RUBRIC, STRICTER:
            config = bench.configure(criterion={"rubric": rubric}, inline=INLINE)
            kappa = judgelib.align(config).per_schema[NAME].kappa
            page.evaluate("dispatchEvent(new Event('focus'))")
            expect(page.locator(".kappa")).to_contain_text(f"{kappa:.2f}")
            expect(page.locator(".kappa")).to_contain_text("on 30 dev labels")
        expect(page.locator("#changed")).to_be_visible()
    assert server.calls == 60


def test_markup_shows_as_text(bench, page, server):
    server.judge = lambda _: verdict("fail", MARKUP)
    bench.write_logs([trace(1) | {"question": MARKUP, "answer": "long" * 300}])
    grade = BOTH | {"labels": [*range(11), "n/a"], "not_applicable": ["n/a"]}
    bench.configure(criteria={NAME: BOTH | {"rubric": MARKUP}, "grade": grade}, inline=INLINE)
    bench.load("id,correct,grade,split\nt0001,pass,7,dev\n")
    with serving(bench.config) as url:
        start(page, f"{url}/label?queue=second")
        page.get_by_text("Why", exact=True).first.click()
        expect(page.locator(".rubric:visible")).to_be_in_viewport()
        for part in ".verdict details p", ".rubric", "#trace":
            expect(page.locator(part).first).to_contain_text(MARKUP)
        press(page, "1", "Saved")
        check_page(page, "label")
        assert (page.locator("main img, main script").count(), page.title()) == (
            0,
            "Label · judgelib",
        )
