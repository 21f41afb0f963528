"""An item laid out for a person: a part for each column, and a turn for each chat message."""

from typing import NamedTuple

from judgelib.judge.json_text import unpacked
from judgelib.judge.readable import readable
from judgelib.judge.spans.trace import trace_turns
from judgelib.judge.transcript import Turn, as_text, read_turns
from judgelib.labels.items import ItemView
from judgelib.labels.records import Item
from judgelib.logs.traces import ROWS


class Part(NamedTuple):
    """One column of an item: its turns if it is a conversation, or else its text."""

    title: str
    text: str = ""
    turns: tuple[Turn, ...] = ()


def lay_out(view: ItemView, item: Item) -> list[Part]:
    """Where the template picks fields out of a structure, its own text is the better view."""
    parts, whole = [], view.text(item) or ""
    for column in view.columns:
        value = item.fields.get(column)
        if column == ROWS and isinstance(value, list):
            said = trace_turns(value)
            is_shown = as_text(said) == whole.strip()
            return [Part("trace", turns=tuple(said)) if is_shown else Part("trace", whole)]
        inner, turns = unpacked(value), read_turns(value)
        text = readable(value)
        is_chat = isinstance(inner, list) and bool(turns)
        is_picked_from = isinstance(inner, dict | list) and not is_chat and text not in whole
        if column not in item.fields or is_picked_from or view.redacted(text) != text:
            return [Part("trace", whole)]
        if turns:
            parts.append(Part(column, turns=tuple(turns)))
        elif text:
            parts.append(Part(column, text))
    return parts
