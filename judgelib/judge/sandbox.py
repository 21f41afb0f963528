"""Jinja as templates get it: reaching into JSON strings, showing only data, and counting work."""

from collections.abc import Callable, Iterable, Iterator, Mapping, MappingView, Sized
from contextvars import ContextVar
from functools import lru_cache, wraps
from pprint import pformat
from typing import Any

import jinja2
from jinja2 import nodes
from jinja2.runtime import Context, LoopContext
from jinja2.sandbox import ImmutableSandboxedEnvironment, SandboxedFormatter
from jinja2.visitor import NodeTransformer
from markupsafe import Markup

from judgelib.judge.attachments import text_without_attachments, without_attachments
from judgelib.judge.json_text import (
    BrokenJson,
    NestedTooDeeply,
    from_json,
    structure,
    unpacked,
    verbatim,
)
from judgelib.judge.limits import Work
from judgelib.judge.readable import readable
from judgelib.judge.spans.trace import trace_text

# Unset while a template compiles, which stops Jinja from working out constants with no limit.
_WORK: ContextVar[Work] = ContextVar("work")
_IS_VERBATIM: ContextVar[bool] = ContextVar("is_verbatim", default=False)
_structure = lru_cache(maxsize=8)(structure)  # a template may ask one string for many fields

_LIST_FILTERS = (
    *("batch", "dictsort", "first", "groupby", "items", "join", "last", "list", "map", "max"),
    *("min", "reject", "rejectattr", "reverse", "select", "selectattr", "slice", "sort", "sum"),
    "unique",
)
_TEXT_FILTERS = (
    *("capitalize", "center", "e", "escape", "forceescape", "indent", "lower", "striptags"),
    *("title", "truncate", "upper", "urlize", "wordcount", "wordwrap"),
)
# These leave a JSON string as it was written, because they often prepare it for `fromjson`.
_CLEANING_FILTERS = ("format", "replace", "safe", "string", "trim")
_INSTANT_FILTERS = ("count", "d", "default", "first", "last", "length")


class NotData(Exception):
    """A template tried to show a function, or another object that is no part of a row."""


class Blank(jinja2.ChainableUndefined):
    """A null, or a part of one. A misspelt field, by contrast, is an error."""


class SparseRow(dict[str, Any]):
    """A row of a trace, which has only its filled columns. Any other is null."""


def compile_tree(tree: nodes.Template) -> jinja2.Template:
    """The tree is changed in place."""
    template = SANDBOX.from_string(_Hooks().visit(tree).set_environment(SANDBOX))
    template.globals = dict(template.globals)  # Jinja's ChainMap is slow to copy for each row
    return template


def render(
    template: jinja2.Template,
    context: Mapping[str, Any],
    row: Mapping[str, Any],
    *,
    is_verbatim: bool = False,
) -> str:
    with _WORK.set(Work(row)), _IS_VERBATIM.set(is_verbatim):
        return template.render(context)


def _data(value: Any) -> Any:
    """The value as what JSON can hold, so that no Python repr is ever shown."""
    if isinstance(value, str | int | float | None):
        return value
    if isinstance(value, jinja2.Undefined):
        return str(value)
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    if isinstance(value, dict | list | tuple | range | MappingView):
        _WORK.get().spend(len(value))
    elif not isinstance(value, Iterator) or isinstance(value, LoopContext):
        raise NotData
    if isinstance(value, dict):
        return type(value)({str(key): _data(inner) for key, inner in value.items()})
    return [_data(inner) for inner in value]


def _show(value: Any) -> str:
    if not _IS_VERBATIM.get():
        return _readable(value)
    return verbatim(_measured(_data(value)))


def _readable(value: Any) -> str:
    work = _WORK.get()
    if isinstance(value, str):
        work.spend(1, len(value))
        return text_without_attachments(str(value)) if type(value) is Markup else readable(value)
    work.measure(value := _data(value))
    return readable(value)


def _as_text(value: Any) -> Any:
    """What an operation on text starts from. Jinja would take a list's Python repr."""
    return value if isinstance(value, int | float | Markup | jinja2.Undefined) else _show(value)


def _as_argument(value: Any) -> Any:
    """The same for a pattern or a separator, where a string must stay as it was written."""
    return value if isinstance(value, str | None) else _as_text(value)


def _as_items(value: Any) -> Any:
    """What an index, a loop or a filter for lists starts from."""
    if not isinstance(value, str):
        return value
    if value == "null":
        return Blank()
    found = _structure(value)
    return value if found is None else found


def _as_items_or_text(value: Any) -> Any:
    """The same for a length or a slice, which mean something for any text but a broken list."""
    if not isinstance(value, str) or value == "null":
        return value
    try:
        return _as_items(value)
    except BrokenJson:
        if value.lstrip().startswith("["):
            raise
        return value


def _from_json(value: Any) -> Any:
    try:
        return from_json(value) if isinstance(value, str) else value
    except NestedTooDeeply:
        raise
    except BrokenJson:
        return value


def _loop(value: Any) -> Any:
    items = _as_items(value)
    items = items if isinstance(items, Sized) else list(items)
    _WORK.get().spend(len(items))
    return items


def _slice(value: Any, start: Any, stop: Any, step: Any) -> Any:
    # The start of a broken list is still its start, but its last characters are not its last items.
    items = _as_items_or_text(value) if start is not None else unpacked(value)
    if isinstance(value, str) and not isinstance(items, list):
        items = value if _IS_VERBATIM.get() else readable(value)
    return _counted((list(items) if isinstance(items, Iterator) else items)[start:stop:step])


def _counted(value: Any) -> Any:
    _WORK.get().spend_on(value)
    return value


def _measured(value: Any) -> Any:
    _WORK.get().measure(value)
    return value


class _Formatter(SandboxedFormatter):
    """`str.format`, with each field shown as text."""

    def convert_field(self, value: Any, conversion: str | None) -> Any:
        return super().convert_field(_as_text(value), conversion)


def _percent_operands(text: str, operands: Any) -> Any:
    """What `%` puts into the text, with each value shown as text."""
    if "%(" in text and isinstance(named := _as_items(operands), dict):
        return {key: _as_text(value) for key, value in named.items()}
    return tuple(map(_as_text, operands if isinstance(operands, tuple) else [operands]))


def _method(value: Any, name: str) -> Any:
    if isinstance(value, str) and not hasattr(value, name):
        value = _as_items(value)
    if value is None or isinstance(value, Blank):
        return lambda *_, **__: Blank()
    method = ImmutableSandboxedEnvironment.getattr(SANDBOX, value, name)
    if not isinstance(value, str | bytes | int) or isinstance(method, jinja2.Undefined):
        return method

    def limited(*args: Any, **kwargs: Any) -> Any:
        work = _WORK.get()
        work.spend_on(value)
        if name == "join":
            args = tuple(map(_loop, args))
            work.before_call(name, args[0], [value])
            work.measure(args)
            return method(*args, **kwargs)
        work.before_call(name, value, [*args, *kwargs.values()])
        if name == "format" and isinstance(value, str):
            return _Formatter(SANDBOX).vformat(value, args, kwargs)
        if name == "format_map" and isinstance(value, str):
            return _Formatter(SANDBOX).vformat(value, (), _as_items(*args))
        return method(*args, **kwargs)

    return limited


def _subject(name: str, value: Any) -> Any:
    """What a filter is given in place of the value before its bar."""
    if name in _LIST_FILTERS:
        value = _as_items(value)
        return list(value) if name in ("last", "join") and isinstance(value, Iterator) else value
    if name in ("length", "count"):
        return list(value) if isinstance(value, Iterator) else _as_items_or_text(value)
    if name in _TEXT_FILTERS or (name in _CLEANING_FILTERS and not isinstance(value, str)):
        return _as_text(value)
    if name == "tojson":
        data = None if isinstance(value, Blank) else _measured(_data(value))
        return data if _IS_VERBATIM.get() else without_attachments(data)
    return value


# These filters call `str` on their arguments.
_ARGUMENTS_AS_TEXT = {"format": _as_text, "join": _as_argument, "replace": _as_argument}


def _limited_filter(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
    place = int(hasattr(function, "jinja_pass_arg"))  # Jinja passes some filters a context first

    @wraps(function)
    def limited(*args: Any, **kwargs: Any) -> Any:
        work = _WORK.get()
        subject, rest = _subject(name, args[place]), args[place + 1 :]
        if name in _INSTANT_FILTERS:
            work.spend()
            return function(*args[:place], subject, *rest, **kwargs)
        is_by_letter = name in _LIST_FILTERS and name != "reverse" and isinstance(subject, str)
        if convert := _ARGUMENTS_AS_TEXT.get(name):
            rest, kwargs = tuple(map(convert, rest)), {k: convert(v) for k, v in kwargs.items()}
        work.spend_on(range(len(subject)) if is_by_letter else subject)
        work.before_call(name, subject, [*rest, *kwargs.values()])
        return _counted(function(*args[:place], subject, *rest, **kwargs))

    return limited


def _range(*ends: int) -> range:
    numbers = range(*ends)
    _WORK.get().spend(1, (numbers.stop - numbers.start) // numbers.step if numbers else 0)
    return numbers


def _join(items: Iterable[Any], d: str = "", attribute: str | int | None = None) -> str:
    if attribute is not None:
        items = map(jinja2.filters.make_attrgetter(SANDBOX, attribute), items)
    return str(d).join([str(_as_text(item)) for item in _measured(list(items))])


class _Sandbox(ImmutableSandboxedEnvironment):
    intercepted_binops = frozenset(("+", "*", "**", "%"))

    @staticmethod
    def concat(parts: Iterable[str]) -> str:
        parts = list(parts)
        _WORK.get().spend(1, sum(map(len, parts)))
        return "".join(parts)

    def getattr(self, obj: Any, attribute: str) -> Any:
        """A field, never a method: those that are called do not come this way."""
        if obj is None or (isinstance(obj, str) and not obj):
            return Blank()
        obj = _as_items(obj)
        if isinstance(obj, dict) and (attribute in obj or isinstance(obj, SparseRow)):
            return Blank() if obj.get(attribute) is None else obj[attribute]
        if isinstance(obj, str | dict | list) and not attribute.startswith("__"):
            return self.undefined(obj=obj, name=attribute)
        return super().getattr(obj, attribute)

    def getitem(self, obj: Any, argument: Any) -> Any:
        if isinstance(argument, str):
            return self.getattr(obj, argument)
        found = super().getitem(_as_items(obj), argument)
        return Blank() if found is None or isinstance(found, jinja2.Undefined) else found

    def call(self, context: Context, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        work = _WORK.get()
        if isinstance(function, LoopContext):  # a recursive loop
            args = tuple(map(_loop, args))
        with work.calling():
            result = super().call(context, function, *args, **kwargs)
        work.spend_on(result if isinstance(result, str | bytes) else None)
        return result

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        if operator == "+" and isinstance(left, str) and isinstance(right, str):
            left, right = _as_text(left), _as_text(right)
        elif operator == "+":
            left, right = _as_items(left), _as_items(right)
        elif operator == "%" and isinstance(left, str):
            right = _percent_operands(left, right)
        _WORK.get().before_operator(operator, left, right)
        return _counted(super().call_binop(context, operator, left, right))


class _Hooks(NodeTransformer):
    """Sends through our functions what Jinja would hand straight to Python."""

    def generic_visit(self, node: nodes.Node, *args: Any, **kwargs: Any) -> nodes.Node:
        node = super().generic_visit(node)
        if isinstance(node, nodes.Call | nodes.Filter):  # `*items` and `**fields`
            node.dyn_args = node.dyn_args and _hook(_loop, node.dyn_args)
            node.dyn_kwargs = node.dyn_kwargs and _hook(_loop, node.dyn_kwargs)
        match node:
            case nodes.For():
                node.iter = _hook(_loop, node.iter)
            case nodes.Getitem(arg=nodes.Slice() as part):
                ends = (end or nodes.Const(None) for end in (part.start, part.stop, part.step))
                return _hook(_slice, node.node, *ends)
            case nodes.Call(node=nodes.Getattr() as callee):
                node.node = _hook(_method, callee.node, nodes.Const(callee.attr))
            case nodes.Call(node=nodes.Getitem(arg=nodes.Const(value=str())) as item):
                node.node = _hook(_method, item.node, item.arg)
            case nodes.Concat():
                node.nodes = [_hook(_as_text, inner) for inner in node.nodes]
                return _hook(_counted, node)
            case nodes.Operand(op="in" | "notin"):
                node.expr = _hook(_counted, node.expr)
            case nodes.List() | nodes.Dict() | nodes.Tuple(ctx="load"):
                return _hook(_measured, node)
        return node


def _hook(function: Callable[..., Any], value: nodes.Node, *args: nodes.Expr) -> nodes.Filter:
    return nodes.Filter(value, function.__name__, list(args), [], None, None, lineno=value.lineno)


SANDBOX = _Sandbox(undefined=jinja2.StrictUndefined, finalize=_show, optimized=False)
SANDBOX.globals = {"range": _range, "namespace": SANDBOX.globals["namespace"]}
del SANDBOX.filters["random"]  # a row must give the same text each time that it is read
SANDBOX.filters |= {
    "fromjson": _from_json,
    "join": _join,
    "pprint": lambda value: pformat(value) if isinstance(value, str) else _show(value),
    "readable": _readable,
    "transcript": trace_text,
    "verbatim": lambda value: Markup(value if isinstance(value, str) else _show(value)),
}
SANDBOX.filters = {name: _limited_filter(name, f) for name, f in SANDBOX.filters.items()} | {
    hook.__name__: hook for hook in (_as_text, _counted, _loop, _measured, _method, _slice)
}
