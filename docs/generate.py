"""Writes the command, config and Python references from the code: `make docs`."""

import ast
import inspect
import re
from collections.abc import Callable, Iterator
from itertools import pairwise
from pathlib import Path

import click
from pydantic.fields import FieldInfo

import judgelib
from judgelib.cli import main
from judgelib.config.endpoint import OwnEndpoint
from judgelib.config.load import section_in
from judgelib.config.model import Config
from judgelib.config.section import Section

_CONFIG_RULES = """\
The config is strict YAML: an unknown or repeated key is refused by name. Local paths are relative
to the file. Values are taken as typed, so `labels: [yes, no]` means those words. The file may be up
to 1 MB. [configs/](../configs) has working examples.

The judge version hashes `rubric`, `input`, `labels`, the pinned examples, `truncate`, `model`,
`params`, `revision`, `reply_format`, `redact`, the derived columns that `input` reads, and
judgelib's own prompt. Changing one of those needs a new calibration and new calls. A
[function](functions.md#versions) is hashed by its source. No other key is hashed.
"""
_PYTHON_RULES = """\
Each [command](commands.md) is a typed function in `judgelib`, as in the
[tutorial](tutorial.md#the-same-from-python). A parameter that ends in `=` is optional, and those
after `*` are keywords. `estimate` on files is `count_files`, then `estimate_rate`.

They work in a notebook that has an event loop, and use its Ray session if it has one. Progress goes
to the `judgelib` logger, at INFO. `InputError` is the commands' exit 2, and `Stopped` their exit 3.
For tests there is a [simulated endpoint](testing.md).
"""


def commands_page() -> str:
    root = click.Context(main, info_name="judgelib", terminal_width=100, **main.context_settings)
    return "# Commands\n\n" + "\n".join(_command_sections(root))


def _command_sections(context: click.Context) -> Iterator[str]:
    yield f"## {context.command_path}\n\n```text\n{context.get_help()}\n```\n"
    if isinstance(context.command, click.Group):
        for name in context.command.list_commands(context):
            if command := context.command.get_command(context, name):
                yield from _command_sections(click.Context(command, context, name))


def config_page() -> str:
    rows = "\n".join(_config_rows(Config, ""))
    return f"# Config\n\n{_CONFIG_RULES}\n| Key | Default | Meaning |\n|---|---|---|\n{rows}\n"


def _config_rows(section: type[Section], prefix: str) -> Iterator[str]:
    body = ast.parse(inspect.getsource(section)).body[0].body  # type: ignore[attr-defined]
    meanings = {
        ast.unparse(field.target): ast.literal_eval(after.value)
        for field, after in pairwise(body)
        if isinstance(field, ast.AnnAssign) and isinstance(after, ast.Expr)
    }
    for name, field in section.model_fields.items():
        inner = section_in(field.annotation)
        meaning = meanings.get(name) or (inner and inner.__doc__)
        yield f"| `{prefix}{name}` | {_default(field)} | {meaning} |"
        if inner and inner is not OwnEndpoint:
            yield from _config_rows(inner, f"{prefix}{name}.{'NAME.' * (name == 'criteria')}")


def _default(field: FieldInfo) -> str:
    if field.is_required():
        return "required"
    if field.default_factory or field.default in (None, "", [], {}):
        return ""
    text = str(field.default).replace("'", "")
    return f"`{text.lower() if isinstance(field.default, bool) else text}`"


def python_page() -> str:
    public = {name: getattr(judgelib, name) for name in sorted(judgelib.__all__)}
    functions = "".join(
        f"| `{name}{_signature(value)}` | {_summary(value)} |\n"
        for name, value in public.items()
        if inspect.isfunction(value)
    )
    types = "".join(
        f"| `{name}` | {_summary(value)} |\n"
        for name, value in public.items()
        if inspect.isclass(value)
    )
    return (
        f"# Python\n\n{_PYTHON_RULES}\n| Function | Does |\n|---|---|\n{functions}"
        f"\n| Type | Is |\n|---|---|\n{types}"
    )


def _signature(function: Callable[..., object]) -> str:
    """Optional parameters end in `=`."""
    signature = inspect.signature(function)
    parameters = signature.parameters.values()
    names = [p.name + "=" * (p.default is not p.empty) for p in parameters]
    if keywords := sum(p.kind is p.KEYWORD_ONLY for p in parameters):
        names.insert(len(names) - keywords, "*")
    result = re.sub(r"(\w+\.)+", "", inspect.formatannotation(signature.return_annotation))
    return f"({', '.join(names)}) -> {result}"


def _summary(value: object) -> str:
    """The docstring's first line, where it is not one that `dataclass` made up."""
    line = (value.__doc__ or "").partition("\n")[0]
    return "" if line.startswith(f"{value.__name__}(") else line


PAGES = {"commands.md": commands_page, "config.md": config_page, "python.md": python_page}

if __name__ == "__main__":
    for page, write in PAGES.items():
        (Path(__file__).parent / page).write_text(write())
