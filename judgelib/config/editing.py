"""What to replace in a config's text so that it holds other values, in the style that it has."""

import math
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from textwrap import indent
from typing import Any

import yaml

from judgelib.config.load import read_tree
from judgelib.errors import InputError

Tree = dict[str, Any]
_Entry = tuple[yaml.Node, yaml.Node]
_BLOCK_HEADER = re.compile(r"[|>]\S*(.*)")  # and its comment
_DEPTHS = 3, 2, 1, 0  # from a key of a criterion's endpoint, up to the whole of `criteria`


@dataclass(frozen=True)
class Replacement:
    """Text that begins on a line of the config, and what to put in its place."""

    line: int
    column: int  # 1 where it begins with the line, indentation included
    old: str
    new: str


def replacements(text: str, old: Tree, new: Tree) -> list[Replacement] | None:
    """The smallest after which the text reads as `new`. The last is first, so places stay true.

    Each way is tried on the text, since an anchor or a comment can undo the obvious one.
    """
    root = yaml.compose(text, _AliasKeeper)
    assert isinstance(root, yaml.MappingNode)
    for depth, is_quoted in product(_DEPTHS, (False, True)):
        found = [
            _replacement(text, entry, values, is_flow=is_flow, is_quoted=is_quoted)
            for entry, values, is_flow in _changes(root, old, new, depth)
        ][::-1]
        with suppress(InputError):
            if read_tree(applied(text, found).encode(), Path()) == new:
                return found
    return None


def applied(text: str, found: Sequence[Replacement]) -> str:
    for each in found:
        start = sum(len(line) + 1 for line in text.split("\n")[: each.line - 1]) + each.column - 1
        text = text[:start] + each.new + text[start + len(each.old) :]
    return text


def as_yaml(values: Tree, *, is_flow: bool = False, is_quoted: bool = False) -> str:
    return yaml.dump(
        values,
        Dumper=_QuotingDumper if is_flow or is_quoted else _BlockDumper,
        default_flow_style=is_flow,
        allow_unicode=True,
        sort_keys=False,
        width=math.inf,
    )


class _AliasKeeper(yaml.SafeLoader):
    """An alias stays a node at its own place in the text."""

    def compose_node(self, parent: yaml.Node | None, index: Any) -> yaml.Node:
        if not self.check_event(yaml.AliasEvent):
            return super().compose_node(parent, index)
        alias = self.get_event()  # type: ignore[no-untyped-call]
        return yaml.ScalarNode("", "", alias.start_mark, alias.end_mark)


class _BlockDumper(yaml.SafeDumper):
    lines = "|"

    def represent_scalar(self, tag: str, value: str, style: str | None = None) -> yaml.ScalarNode:
        # A block would turn these other line breaks into plain ones, and so change the version.
        is_odd = any(mark in value for mark in "\x85\u2028\u2029")
        return super().represent_scalar(
            tag, value, '"' if is_odd else self.lines if "\n" in value else style
        )


class _QuotingDumper(_BlockDumper):
    lines = '"'


def _changes(
    node: yaml.MappingNode, old: Tree, new: Tree, depth: int
) -> Iterator[tuple[_Entry, Tree, bool]]:
    """Each entry to replace, the entries to put there, and whether they stand between braces."""
    own = {key.value: (key, value) for key, value in node.value}
    changed = [name for name in own if old.get(name) != new.get(name)]
    added = {name: new[name] for name in new if name not in own and new[name] != old.get(name)}
    # New keys go with one that changes anyway, or else with the shortest.
    kept = (name for name in own if name in new)
    host = min(kept, key=lambda name: (name not in changed, len(str(new[name]))), default=None)
    for name, (key, value) in own.items():
        more = added if name == host else {}
        if name not in changed and not more:
            continue
        if depth and not more and isinstance(value, yaml.MappingNode) and new.get(name):
            yield from _changes(value, old[name], new[name], depth - 1)
        else:
            values = {name: new[name]} if name in new else {}
            yield (key, value), values | more, bool(node.flow_style)


def _replacement(
    text: str, entry: _Entry, values: Tree, *, is_flow: bool, is_quoted: bool
) -> Replacement:
    key, value = entry
    start, end = key.start_mark.index, len(text[: _end_of(value)].rstrip(" \n"))
    new = as_yaml(values, is_flow=is_flow, is_quoted=is_quoted).rstrip("\n") if values else ""
    if is_flow:
        new = new[1:-1]
    else:  # whole lines
        start -= key.start_mark.column
        rest = text[end:].partition("\n")[0]
        header = _BLOCK_HEADER.match(text, value.start_mark.index)
        first, *others = new.split("\n")
        comment = header[1] if header else rest
        new = "\n".join([first + comment.rstrip(), *others]) if new else ""
        end, new = end + len(rest), indent(new, " " * key.start_mark.column)
    lines = text[:start].split("\n")
    return Replacement(len(lines), len(lines[-1]) + 1, text[start:end], new)


def _end_of(node: yaml.Node) -> int:
    """A block's own mark lies after the comments that follow it."""
    if isinstance(node, yaml.CollectionNode) and not node.flow_style:
        last = node.value[-1]
        return _end_of(last[1] if isinstance(node, yaml.MappingNode) else last)
    return int(node.end_mark.index)
