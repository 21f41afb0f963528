"""The source of a criterion's function, found and read without running any of it."""

import ast
import site
import sys
import sysconfig
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from importlib.machinery import BuiltinImporter, ModuleSpec, PathFinder
from importlib.util import decode_source, resolve_name
from pathlib import Path
from typing import NamedTuple

from judgelib.config import Config
from judgelib.errors import InputError, cause_of
from judgelib.store.formats import digest


class Module(NamedTuple):
    """One file of the user's, or a package that is only a folder."""

    text: str
    file: str | None
    folders: list[str] | None  # of a package


@dataclass(frozen=True)
class Code:
    """A function's module and the user's modules that it imports, to be run on any node."""

    criterion: str
    function: str
    modules: dict[str, Module]
    path: list[str]  # looked in before Python's own

    @property
    def digest(self) -> str:
        return digest({name: module.text for name, module in self.modules.items()})


def read_code(config: Config, name: str) -> Code:
    """Libraries are left out, except for the one that holds the function itself."""
    criterion = config.criterion(name)
    function, path = criterion.function or "", [str(criterion.folder)] if criterion.folder else []
    first, lead = function.partition(":")[0], f"criteria.{name}.function"
    PathFinder.invalidate_caches()
    if not _find(first, path):
        raise InputError(
            f"{lead}: there is no module {first!r}. Put {first.replace('.', '/')}.py beside the "
            "config, or on Python's path."
        )
    modules: dict[str, Module] = {}
    waiting, seen = [first], set()
    while waiting:
        if (wanted := waiting.pop()) in seen:
            continue
        seen.add(wanted)
        spec = _find(wanted, path)
        if not spec or (_top(wanted) != _top(first) and _is_library(spec)):
            continue
        try:
            if module := _read(spec):
                modules[wanted] = module
                waiting += _imports(wanted, module)
        except (OSError, SyntaxError, ValueError, RecursionError) as error:
            raise InputError(f"{lead}: cannot read {spec.origin}: {cause_of(error)}.") from None
    if first not in modules:
        raise InputError(f"{lead}: {first!r} has no Python source. Call it from a module of yours.")
    return Code(name, function, modules, path)


def _top(name: str) -> str:
    return name.partition(".")[0]


def _find(name: str, path: Sequence[str]) -> ModuleSpec | None:
    """Unlike `importlib.util.find_spec`, it imports no parent and ignores what is imported."""
    top, *inner = name.split(".")
    spec = BuiltinImporter.find_spec(top) or PathFinder.find_spec(top, [*path, *sys.path])
    for finder in sys.meta_path:  # such as that of an editable install
        spec = spec or finder.find_spec(top, None)
    for part in inner:
        spec = spec and PathFinder.find_spec(part, _folders(spec) or [])
    return spec


def _folders(spec: ModuleSpec) -> list[str] | None:
    folders = spec.submodule_search_locations
    return None if folders is None else list(folders)


def _is_library(spec: ModuleSpec) -> bool:
    places = [sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages()]
    at = Path((_folders(spec) or [spec.origin or ""])[0])
    is_installed = any(map(at.is_relative_to, places)) or "site-packages" in at.parts
    return is_installed or at.is_relative_to(Path(__file__).parents[1])


def _read(spec: ModuleSpec) -> Module | None:
    if spec.origin is None:
        return Module("", None, _folders(spec))
    if not spec.origin.endswith(".py"):
        return None
    return Module(decode_source(Path(spec.origin).read_bytes()), spec.origin, _folders(spec))


def _imports(name: str, module: Module) -> Iterator[str]:
    """Every name that may be a module which this one needs, its own package included."""
    parent = name.rpartition(".")[0]
    yield parent or name
    for node in ast.walk(ast.parse(module.text, module.file or name)):
        match node:
            case ast.Import(names=aliases):
                yield from (alias.name for alias in aliases)
            case ast.ImportFrom(module=inner, names=aliases, level=level):
                with suppress(ImportError):  # running the module will report it
                    package = parent if module.folders is None else name
                    yield (base := resolve_name("." * level + (inner or ""), package))
                    yield from (f"{base}.{alias.name}" for alias in aliases)
            case ast.Call(func=callee, args=[ast.Constant(value=str(imported)), *_]):
                if ast.unparse(callee).endswith(("import_module", "__import__")):
                    yield imported
