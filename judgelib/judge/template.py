"""A criterion's `input`: sandboxed Jinja over a row's columns."""

import json
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache, reduce
from typing import Any, NamedTuple

import jinja2
import pyarrow as pa
import pyarrow.compute as pc
from jinja2 import meta, nodes
from jinja2.sandbox import ImmutableSandboxedEnvironment

from judgelib.errors import InputError, suggest
from judgelib.judge.readable import readable
from judgelib.store.logs.values import valid_text

ROW = "row"  # `row["a name"]` reaches a column whose name is no identifier
Reference = tuple[str, ...]


def _from_json(value: Any) -> Any:
    """What a string holds as JSON; anything else as it is."""
    with suppress(ValueError, TypeError, RecursionError):
        return json.loads(value)
    return value


def _show(value: Any) -> str:
    return str(value) if isinstance(value, jinja2.Undefined) else readable(value)


class _Blank(jinja2.ChainableUndefined):
    """A null, or a part of one. A misspelt field, by contrast, is an error."""


class _Sandbox(ImmutableSandboxedEnvironment):
    def getattr(self, obj: Any, attribute: str) -> Any:
        if isinstance(obj, str) and not hasattr(obj, attribute):
            obj = _from_json(obj)
        if isinstance(obj, dict) and attribute in obj:
            return _Blank() if obj[attribute] is None else obj[attribute]
        return _Blank() if obj is None or obj == "" else super().getattr(obj, attribute)

    def getitem(self, obj: Any, argument: Any) -> Any:
        if isinstance(argument, str):
            return self.getattr(obj, argument)
        found = super().getitem(obj, argument)
        return _Blank() if found is None or isinstance(found, jinja2.Undefined) else found


_SANDBOX = _Sandbox(undefined=jinja2.StrictUndefined, finalize=_show)
_SANDBOX.filters |= {"fromjson": _from_json, "readable": _show}
_SANDBOX.globals = {"range": _SANDBOX.globals["range"], "namespace": _SANDBOX.globals["namespace"]}


class _Splice(NamedTuple):
    names: list[str]
    texts: list[str]  # before, between and after the columns
    pattern: str  # the same, for `str.format`


class Template:
    def __init__(self, source: str) -> None:
        try:
            tree = _SANDBOX.parse(source)
            self._jinja = _SANDBOX.from_string(source)
        except jinja2.TemplateSyntaxError as error:
            raise InputError(
                f"The input template is not valid Jinja, at line {error.lineno}: {error.message}. "
                'Write a column with spaces in its name as {{ row["its name"] }}.'
            ) from None
        variables = meta.find_undeclared_variables(tree)
        self._references = sorted({r for r in _references(tree) if r[0] in variables})
        if not self._references:
            raise InputError("The input template uses no column. Name one as {{ column }}.")
        self._optional = {
            reference
            for guard in tree.find_all((nodes.Filter, nodes.Test))
            if guard.name in ("default", "d", "defined") and guard.node
            for reference in _references(guard.node)
        }
        self._splice = _as_splice(tree)

    def columns(self, available: Collection[str]) -> list[str]:
        """Those of the available columns that the template reads. All that it needs must exist."""
        found = []
        for reference in self._references:
            path = reference[1:] if reference[0] == ROW and ROW not in available else reference
            prefixes = (".".join(path[:length]) for length in range(1, len(path) + 1))
            if column := next((name for name in prefixes if name in available), None):
                found.append(column)
            elif reference not in self._optional:
                name = ".".join(path) or ROW
                raise InputError(f"there is no column {name!r}. {suggest(name, available)}")
        return list(dict.fromkeys(found))

    def render(self, columns: Mapping[str, Sequence[Any]]) -> list[str | None]:
        """Each row's text, or None where it has nothing to judge."""
        if self._splice and all(name in columns for name in self._splice.names):
            # Most templates only splice columns into text, which Jinja does five times slower.
            pattern, names = self._splice.pattern, self._splice.names
            shown = [[v if type(v) is str else readable(v) for v in columns[n]] for n in names]
            return [
                pattern.format(*row) if any(map(str.strip, row)) else None
                for row in zip(*shown, strict=True)
            ]
        try:
            skeleton = self._render_row(dict.fromkeys(columns))
        except InputError:
            skeleton = ""
        texts: list[str | None] = []
        for row in zip(*columns.values(), strict=True):
            blank = all(value is None for value in row)
            text = "" if blank else self._render_row(dict(zip(columns, row, strict=True)))
            texts.append(None if text.strip() in ("", skeleton.strip()) else text)
        return texts

    def splice(self, table: pa.Table) -> pa.ChunkedArray | None:
        """What `render` gives, with "" for None, if the template only splices columns of text."""
        if not self._splice or not set(self._splice.names) <= set(table.column_names):
            return None
        columns = [valid_text(table[name]) for name in self._splice.names]
        if any(column is None for column in columns):
            return None
        first, *rest = (pa.scalar(text, pa.large_string()) for text in self._splice.texts)
        parts = [first, *(part for pair in zip(columns, rest, strict=True) for part in pair)]
        is_bare = self._splice.pattern == "{}"
        nothing = pa.scalar("", pa.large_string())
        texts = columns[0] if is_bare else pc.binary_join_element_wise(*parts, nothing)
        blanks = (pc.or_(pc.utf8_is_space(c), pc.equal(pc.binary_length(c), 0)) for c in columns)
        is_blank = reduce(pc.and_, blanks)
        return pc.if_else(is_blank, nothing, texts) if pc.any(is_blank).as_py() else texts

    def _render_row(self, row: dict[str, Any]) -> str:
        context: dict[str, Any] = {ROW: row}
        for name, value in row.items():
            *outer, last = name.split(".")
            scope = context
            if not outer or outer[0] not in row:
                for part in outer:
                    scope = scope.setdefault(part, {})
                scope[last] = _Blank() if value is None else value
        try:
            # JSON may hold half of an emoji, which no request or hash can.
            return self._jinja.render(context).encode(errors="replace").decode()
        except (jinja2.UndefinedError, jinja2.exceptions.SecurityError) as error:
            raise InputError(
                f"The input template fails on a row: {error.message}. If only some rows have "
                "that field, write {{ column.field | default('') }}."
            ) from None
        except Exception as error:  # its message may quote the row
            raise InputError(
                f"The input template raises {type(error).__name__} on a row."
            ) from None


@lru_cache(maxsize=256)
def compile_template(source: str) -> Template:
    return Template(source)


def _reference(node: nodes.Node) -> Reference | None:
    """`a.b["c"]` as ("a", "b", "c")."""
    if isinstance(node, nodes.Name):
        return (node.name,)
    if isinstance(node, nodes.Getattr) and (outer := _reference(node.node)):
        return (*outer, node.attr)
    if isinstance(node, nodes.Getitem) and isinstance(node.arg, nodes.Const):
        outer = _reference(node.node)
        return (*outer, node.arg.value) if outer and isinstance(node.arg.value, str) else None
    return None


def _references(node: nodes.Node) -> Iterator[Reference]:
    if reference := _reference(node):
        yield reference
    else:
        for child in node.iter_child_nodes():
            yield from _references(child)


def _as_splice(tree: nodes.Template) -> _Splice | None:
    """None unless the template is only text and bare columns."""
    if len(tree.body) != 1 or not isinstance(tree.body[0], nodes.Output):
        return None
    names, texts = [], [""]
    for node in tree.body[0].nodes:
        if isinstance(node, nodes.TemplateData):
            texts[-1] += node.data
        elif reference := _reference(node):
            names.append(".".join(reference).removeprefix(f"{ROW}."))
            texts.append("")
        else:
            return None
    pattern = "{}".join(text.replace("{", "{{").replace("}", "}}") for text in texts)
    return _Splice(names, texts, pattern)
