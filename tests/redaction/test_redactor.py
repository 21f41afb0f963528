"""The redactor's promises, whatever the rules: JSON, structures, names, and a second time."""

import json

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import re2
from hypothesis import given, settings
from hypothesis import strategies as st

from judgelib.cells.values import plain_cells
from judgelib.errors import InputError
from judgelib.judge.prompt import Judge
from judgelib.redaction.redactor import Found, redactor_for, sealed

ALL = ("card", "email", "phone", "secret")
ADDRESS, CARD = "jane@example.com", 4111111111111111
OWN = [r"ACC-\d+", r"\b\d", "[a-z]{4,}", r"^\d+$", r"x\S+", r'"', r"a\\n", r"\[.*\]"]
PIECES = [ADDRESS, str(CARD), "415-555-2671", "ACC-7", "password", "=hunter2", "[email]", "phone"]
PIECES += [*'\\"\n :,[]{}xa1é😀', "\\n", "\\u0040", "\b", "password:", "Bearer "]
TEXTS = st.lists(st.sampled_from(PIECES), max_size=6).map("".join)
VALUES = st.recursive(
    TEXTS | st.sampled_from([CARD, 7, 1.5, None, True]),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(TEXTS, inner, max_size=3)
        | inner.map(json.dumps)
    ),
    max_leaves=6,
)
REGEX = type(re2.compile("a"))
RULES = st.sampled_from([ALL, *((*ALL, f"pattern:{own}") for own in OWN)])
quick = settings(max_examples=150, deadline=None, derandomize=True)


def redact(value, *patterns):
    return redactor_for((*ALL, *(f"pattern:{p}" for p in patterns))).value(value, Found())


@quick
@given(RULES, VALUES)
def test_a_second_time_changes_nothing(rules, value):
    redactor, found = redactor_for(rules), Found()
    once = redactor.value(value, Found())
    assert (redactor.value(once, found), found) == (once, Found())


@quick
@given(RULES, VALUES, st.booleans())
def test_json_stays_json_and_loses_every_address(rules, value, is_ascii):
    text = json.dumps([value, f"\n{ADDRESS}\n"], ensure_ascii=is_ascii)
    redacted = redactor_for(rules).value(text, Found())
    assert len(json.loads(redacted)) == 2
    assert "jane@" not in redacted


@quick
@given(RULES, st.lists(TEXTS | VALUES.map(json.dumps) | st.none(), min_size=1, max_size=3))
def test_columns_and_series_are_redacted_as_single_values_are(rules, texts):
    redactor = redactor_for(rules)
    column = redactor.column(pa.chunked_array([texts * 70], pa.string()), Found())
    assert column.to_pylist()[: len(texts)] == redactor.column(texts, Found())
    names = redactor.names(pl.Series(texts * 70, dtype=pl.String))
    assert names.to_list()[: len(texts)] == [text and redactor.name(text) for text in texts]


@quick
@given(RULES, TEXTS)
def test_a_name_is_stable_and_shows_a_judge_no_digest(rules, text):
    redactor = redactor_for(rules)
    name = redactor.name(text)
    assert redactor.name(name) == name
    assert redactor.value(name, Found()) == redactor.value(text, Found())


def test_names_stay_distinct_and_their_digest_is_pinned():
    names = redactor_for(ALL).names(pl.Series([f"{ADDRESS}/1", "joe@example.com/1", "7", None]))
    assert names.to_list()[::2] == ["[email:8c87b489ce35cf2e]/1", "7"]
    assert names.n_unique() == 4


def test_the_name_of_a_column_can_make_its_names_matches():
    names = redactor_for(ALL).names(pl.Series(["4155552671", "none", None]), "user.phone")
    assert names.str.starts_with("[phone:").to_list() == [True, False, None]


@pytest.mark.parametrize("times", [1, 2, 3])
def test_escapes_beside_and_within_a_match_are_read_through(times):
    def encoded(text):
        for _ in range(times):
            text = json.dumps({"a": text})
        return text

    text = encoded(f'é\n{ADDRESS}\t"AKIA{"Q" * 16}"\n415-555-2671').replace("@", "\\u0040")
    expected = encoded('é\n[email]\t"[secret]"\n[phone]')
    assert redact(text) == expected
    assert redact(f"It said: {text}") == f"It said: {expected}"


@pytest.mark.parametrize("as_json", [False, True])
def test_keys_numbers_and_named_fields_are_reached(as_json):
    value = {
        "to": {ADDRESS: 1, "joe@example.com": 2},
        "paid": [CARD, float(CARD), 12.5, 1799407419],
        "user": {"phone": 4155552671, "password": "swordfish", "age": 41},
    }
    assert (json.loads(redact(json.dumps(value))) if as_json else redact(value)) == {
        "to": {"[email]": 1, "[email] (2)": 2},
        "paid": ["[card]", "[card]", 12.5, 1799407419],
        "user": {"phone": "[phone]", "password": "[secret]", "age": 41},
    }


@pytest.mark.parametrize("form", ["struct", "JSON", "JSON in columns"])
def test_a_name_reaches_each_value_of_its_list_or_object(form):
    def fields(phone, key):
        phones = {"phones": [phone, phone], "phone": {"id": 12345678, "number": phone}}
        return phones | {"api_keys": {"prod": key}}

    value = fields(4155552671, "a8F3k29xQ7Lm")
    if form == "JSON in columns":
        texts = redact({name: json.dumps(inner) for name, inner in value.items()})
        redacted = {name: json.loads(text) for name, text in texts.items()}
    else:
        redacted = json.loads(redact(json.dumps(value))) if form == "JSON" else redact(value)
    assert redacted == fields("[phone]", "[secret]")


def test_a_pattern_reads_each_string_of_json_by_itself():
    text = json.dumps({"a": "pin: 1", "b": "123456", "c": "CORP\\tom", "d": "stays"})
    redacted = json.loads(redact(text, r"pin: \S+", r"^\d{6}$", r"CORP\\\w+"))
    assert list(redacted.values()) == [*["[redacted]"] * 3, "stays"]


def test_overlapping_matches_leave_nothing_of_either():
    assert redact("abcdef", "abcd", "cdef") == redact("abcdef", "cdef", "abcd") == "[redacted]"


def test_a_match_may_be_longer_than_the_first_look():
    assert redact(f"{'. ' * 9000}<{'x ' * 90_000}> end", "<.*>").endswith(". [redacted] end")


def test_a_pattern_that_reads_far_ahead_reads_a_bounded_stretch_for_each_match(monkeypatch):
    real, read = REGEX.search, []

    def spy(regex, text, start, end):
        read.append(end - start)
        return real(regex, text, start, end)

    monkeypatch.setattr(REGEX, "search", spy)
    assert redact(("a" + " " * 99) * 1000, "a.*b|a").count("[redacted]") == 1000
    assert max(read) < 10_000


def test_matches_are_counted_once_by_rule():
    judge, found = Judge("r", "{{ a }}", ("x", "y"), "m", redact=(*ALL, "pattern:Z+")), Found()
    texts = judge.render(pa.table({"a": [f"{ADDRESS} ZZ {ADDRESS}", None]}), found).texts
    assert texts.to_pylist() == ["[email] [redacted] [email]", ""]
    assert found == {"email": 2, "pattern:Z+": 1}


def test_sealed_rules_do_not_spell_a_pattern():
    rules = sealed(("email", "pattern:Bluebird"))
    assert "Bluebird" not in str(rules)
    assert sealed(rules) == rules != sealed(("email", "pattern:Redbird"))


def test_a_sealed_rule_is_refused_and_not_run_as_a_pattern():
    with pytest.raises(InputError, match="Only the digest"):
        redactor_for(sealed(("pattern:Bluebird",)))


def test_recorded_conversations_lose_their_addresses_and_nothing_else(shared_data):
    table, found = pq.read_table(shared_data / "tau_airline/tau_airline.parquet"), Found()
    judge = Judge("r", "{{ messages }}", ("x", "y"), "m", redact=ALL)
    texts = judge.render(table, found).texts.to_pylist()
    assert found == {"email": 127}
    stored = redact(plain_cells(table["messages"]))
    assert [judge.render_item({"messages": messages}) for messages in stored] == texts
