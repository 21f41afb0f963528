"""A criterion's `input`: sandboxed Jinja over a row's columns."""

import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import lru_cache, reduce
from typing import Any, NamedTuple

import jinja2
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from jinja2 import meta, nodes

from judgelib.cells.values import UNCONVERTIBLE, plain_cells, valid_text
from judgelib.errors import InputError, Interrupted, suggest
from judgelib.judge import sandbox
from judgelib.judge.json_text import BrokenJson, verbatim
from judgelib.judge.limits import OverLimit
from judgelib.judge.readable import may_change, readable
from judgelib.logs.traces import ROWS
from judgelib.threads import stop_if_unwanted

ROW = "row"  # `row["a name"]` reaches a column whose name is no identifier
Reference = tuple[str, ...]
type Column = pa.ChunkedArray | list[Any]  # of a table, or of plain values
_RUNAWAY_ROWS = 20  # when this many are over a limit, and they are most, the template is at fault
_UNCONVERTIBLE = "it holds a value that is out of range or badly encoded"
_NOTHING = pa.scalar("", pa.large_string())


class Rendered(NamedTuple):
    """The texts of some rows: "" where there is nothing to judge, or a reason in `unreadable`."""

    texts: pa.LargeStringArray
    unreadable: dict[int, str]  # by row, a clause about it that never quotes it


class _Splice(NamedTuple):
    names: list[str]
    texts: list[str]  # before, between and after the columns

    def join(self, columns: Mapping[str, Rendered]) -> Rendered:
        """Most templates only splice columns into text, which Arrow does far faster than Jinja."""
        cells = [columns[name].texts for name in self.names]
        first, *rest = (pa.scalar(text, pa.large_string()) for text in self.texts)
        parts = [first, *(part for pair in zip(cells, rest, strict=True) for part in pair)]
        is_bare = self.texts == ["", ""]
        texts = cells[0] if is_bare else pc.binary_join_element_wise(*parts, _NOTHING)
        blanks = (pc.or_(pc.utf8_is_space(c), pc.equal(pc.binary_length(c), 0)) for c in cells)
        is_empty = reduce(pc.and_, blanks).to_numpy(zero_copy_only=False, writable=True)
        unreadable = {n: why for column in columns.values() for n, why in column.unreadable.items()}
        is_empty[list(unreadable)] = True
        return Rendered(
            pc.if_else(is_empty, _NOTHING, texts) if is_empty.any() else texts, unreadable
        )


class Template:
    """Turns rows into the texts that a judge is shown."""

    def __init__(self, source: str, *, is_verbatim: bool = False) -> None:
        """With `is_verbatim`, values are shown as they are logged, and not made readable."""
        self._source, self._is_verbatim = source, is_verbatim
        self.code = "".join(re.findall(r"\{[{%].*?[}%]\}", source, re.DOTALL))  # less its text
        try:
            tree = sandbox.SANDBOX.parse(source)
            self._jinja = sandbox.compile_tree(sandbox.SANDBOX.parse(source))
        except jinja2.TemplateSyntaxError as error:
            raise InputError(
                f"The input template is not valid Jinja, at line {error.lineno}: {error.message}. "
                'Write a column with spaces in its name as {{ row["its name"] }}.'
            ) from None
        except RecursionError, SyntaxError:  # Python's own limits, on the code that Jinja writes
            raise InputError("The input template is nested too deeply.") from None
        variables = meta.find_undeclared_variables(tree)
        self._references = sorted({r for r in _references(tree) if r[0] in variables})
        if not self._references:
            raise InputError("The input template uses no column. Name one as {{ column }}.")
        names = (r[1] if r[0] == ROW and r[1:] else r[0] for r in self._references)
        self.names = list(dict.fromkeys(names))  # of the columns, whether or not they exist
        self.paths = [r[1:] if r[0] == ROW else r for r in self._references]  # down to the fields
        self._optional = {
            reference
            for guard in tree.find_all((nodes.Filter, nodes.Test))
            if guard.name in ("default", "d", "defined") and guard.node
            for reference in _references(guard.node)
        }
        self._has_dotted_name = any("." in name for names in self._references for name in names)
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

    def table_columns(self, table: pa.Table) -> dict[str, Column]:
        """What the template reads of some rows."""
        return {name: table[name] for name in self.columns(table.column_names)}

    def item_columns(self, fields: Mapping[str, Any]) -> dict[str, Column]:
        """The same for one row of plain values."""
        if self._has_dotted_name:
            fields = _with_inner_fields(fields)
        return {name: [fields[name]] for name in self.columns(fields)}

    def render(self, columns: Mapping[str, Column], count: int) -> Rendered:
        if self._splice and set(self._splice.names) <= set(columns):
            read = {name: _read_column(c, self._is_verbatim) for name, c in columns.items()}
            return self._splice.join(read)
        return self._render_rows({name: _cells(c) for name, c in columns.items()}, count)

    def _render_rows(self, columns: Mapping[str, Sequence[Any]], count: int) -> Rendered:
        """A row has nothing to judge if its text is that of a row of nulls."""
        skeleton, always_overruns = "", False
        try:
            skeleton = self._render_row(dict.fromkeys(columns)).strip()
        except Interrupted:
            raise
        except Exception as error:
            always_overruns = isinstance(error, OverLimit)
        texts, unreadable, overruns = [""] * count, {}, 0
        for n, row in enumerate(zip(*columns.values(), strict=True)):
            stop_if_unwanted()
            try:
                if UNCONVERTIBLE in row:
                    unreadable[n] = _UNCONVERTIBLE
                elif any(value is not None for value in row):
                    text = self._render_row(dict(zip(columns, row, strict=True)))
                    texts[n] = "" if text.strip() in ("", skeleton) else text
            except Exception as error:
                unreadable[n] = _reason(error, self._source)
                if isinstance(error, OverLimit):
                    overruns += 1
                    if always_overruns or overruns >= max(_RUNAWAY_ROWS, n / 2):
                        raise InputError(
                            f"The input template is over its limit for a row: it {error}. "
                            "Simplify its loops and expressions."
                        ) from None
        return Rendered(_as_arrow(texts), unreadable)

    def _render_row(self, row: dict[str, Any]) -> str:
        if isinstance(rows := row.get(ROWS), list):
            row[ROWS] = [sandbox.SparseRow(own) if type(own) is dict else own for own in rows]
        context: dict[str, Any] = {ROW: row}
        for name, value in row.items():
            *outer, last = name.split(".")
            scope = context
            if not outer or outer[0] not in row:
                for part in outer:
                    scope = scope.setdefault(part, {})
                scope[last] = sandbox.Blank() if value is None else value
        return sandbox.render(self._jinja, context, row, is_verbatim=self._is_verbatim)


def _reason(error: Exception, source: str = "") -> str:
    """Why a row is unreadable, in our own words, since another's may quote the row."""
    match error:
        case Interrupted():  # a signal's handler raises it wherever the main thread is
            raise error
        case BrokenJson():
            return str(error)
        case OverLimit():
            return f"the template {error}"
        case RecursionError():
            return "it is nested too deeply"
        case sandbox.NotData():
            return "the template shows a function, not a value"
        case jinja2.exceptions.SecurityError():
            return "the template uses an unsafe attribute"
        case jinja2.UndefinedError():
            name = re.search(r"has no attribute '(.+)'$", str(error))
            field = f"the field {name[1]!r}" if name and name[1] in source else "a value"
            return (
                f"it lacks {field} that the template asks for; if only some rows have it, "
                "write {{ column.field | default('') }}"
            )
    return f"the template raises {type(error).__name__}"


def _with_inner_fields(fields: Mapping[str, Any]) -> dict[str, Any]:
    """With each field of a struct also as `column.field`, as the logs offer it."""
    inner = {
        f"{name}.{key}": field
        for name, value in fields.items()
        if isinstance(value, dict)
        for key, field in _with_inner_fields(value).items()
    }
    return inner | dict(fields)


def _cells(column: Column) -> list[Any]:
    return column if isinstance(column, list) else plain_cells(column)


def _read_column(column: Column, is_verbatim: bool) -> Rendered:
    """Plain text stays in Arrow. Only the cells that may need it pass through Python."""
    valid = None if isinstance(column, list) else valid_text(column)
    if valid is None or not len(valid):
        return _read_cells(_cells(column), verbatim if is_verbatim else readable)
    texts = valid.chunk(0) if valid.num_chunks == 1 else valid.combine_chunks()
    if is_verbatim or not (is_odd := may_change(texts)).any():
        return Rendered(texts, {})
    odd = texts.filter(is_odd)
    shown, unreadable = _read_cells(odd.to_pylist(), readable)
    places = np.flatnonzero(is_odd)
    return Rendered(
        texts if shown.equals(odd) else pc.replace_with_mask(texts, pa.array(is_odd), shown),
        {int(places[n]): reason for n, reason in unreadable.items()},
    )


def _read_cells(values: Sequence[Any], show: Callable[[Any], str]) -> Rendered:
    texts, unreadable = [""] * len(values), {}
    for n, value in enumerate(values):
        try:
            if value is UNCONVERTIBLE:
                unreadable[n] = _UNCONVERTIBLE
            else:
                texts[n] = show(value)
        except Exception as error:
            unreadable[n] = _reason(error)
    return Rendered(_as_arrow(texts), unreadable)


def _as_arrow(texts: Sequence[str]) -> pa.LargeStringArray:
    encoded = [text.encode(errors="replace") for text in texts]
    return pa.array(encoded, pa.large_binary()).view(pa.large_string())


@lru_cache(maxsize=256)
def compile_template(source: str, *, is_verbatim: bool = False) -> Template:
    return Template(source, is_verbatim=is_verbatim)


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
    return _Splice(names, texts)
