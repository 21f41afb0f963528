"""An item laid out for a person: a part for each column, with what the judge sees of it marked."""

from dataclasses import replace
from typing import Any, NamedTuple

from judgelib.judge.prompt import Judge
from judgelib.judge.readable import readable
from judgelib.judge.spans.trace import trace_turns
from judgelib.judge.transcript import as_text, read_turns
from judgelib.labelling.as_logged import as_logged
from judgelib.labelling.blocks import Block, blocks_of
from judgelib.labelling.judged_parts import Column, marked
from judgelib.labels.items import ItemView
from judgelib.labels.records import Item
from judgelib.logs.items import with_derived
from judgelib.logs.traces import ROWS
from judgelib.redaction.redactor import Found, redactor_for

MOST_CHARACTERS = 1_000_000
MOST_BLOCKS = 5_000


class Part(NamedTuple):
    """One column of an item."""

    title: str
    blocks: list[Block]


def lay_out(view: ItemView, item: Item) -> list[Part]:
    """The columns that the template reads, or else only the text that it makes of them."""
    judge, judged = view._judge, view.text(item) or ""
    is_cut = judge.truncate and len(judged) > judge.truncate[0]
    uncut = replace(judge, truncate=None).render_item(item.fields) or "" if is_cut else judged
    too_large = [Part("Too large to lay out, so as the judge sees it", [Block("raw", "", judged)])]
    only_judged = [Part("trace", [Block("text", "", judged)])]
    if len(uncut) > MOST_CHARACTERS:
        return too_large
    values = _redacted_values(judge, item)
    # Other templates name the columns of a trace's rows one by one, and the rest must not show.
    if isinstance(values.get(ROWS), list) and "transcript" not in judge.template.code:
        return only_judged
    try:
        columns = [_column(name, value) for name, value in values.items()]
    except RecursionError:
        return too_large
    if (
        sum(len(column.text) for column in columns) > MOST_CHARACTERS
        or sum(len(column.blocks) for column in columns) > MOST_BLOCKS
    ):
        return too_large
    # A pattern may match a value only as it is written out, or beside the template's own words.
    if judge.redact and (
        any(view.redacted(column.text) != column.text for column in columns)
        or judge.template.render({n: [v] for n, v in values.items()}, 1).texts[0].as_py() != uncut
    ):
        return only_judged
    return [
        Part("trace" if c.name == ROWS else c.name, as_logged(c.blocks, c.value, view.redacted))
        for c in marked(columns, judge.template, uncut, judged)
        if c.blocks
    ]


def _redacted_values(judge: Judge, item: Item) -> dict[str, Any]:
    """As the template is given them, and in its order, so that a question precedes its answer."""
    template, redactor = judge.template, redactor_for(judge.redact, judge.sources)
    columns = template.item_columns(with_derived(item.fields, dict(judge.derived)))
    names = sorted(columns, key=template.code.find)
    return {name: redactor.value(columns[name][0], Found(), name) for name in names}


def _column(name: str, value: Any) -> Column:
    is_trace = name == ROWS and isinstance(value, list)
    if turns := trace_turns(value) if is_trace else read_turns(value):
        return Column(name, value, as_text(turns), blocks_of(turns))
    text = "" if is_trace else readable(value)
    return Column(name, value, text, [Block("text", "", text)] if text else [])
