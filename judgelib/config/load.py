"""From a YAML file to a checked `Config`, with errors that name the key and the fix."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, get_args

import yaml
from pydantic import ValidationError
from pydantic_core import ErrorDetails

from judgelib.config.file import ConfigFile
from judgelib.config.model import Config
from judgelib.config.section import Section
from judgelib.errors import InputError, suggest

MAX_BYTES = 1 << 20
MAX_VALUES = 100_000


class _WordLoader(yaml.SafeLoader):
    """Leaves scalars as typed, so that `[yes, no]` and `[1, 2]` stay those words."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise yaml.MarkedYAMLError(None, None, f"{key.value!r} is repeated", key.start_mark)
            seen.add(str(key.value))
        mapping = super().construct_mapping(node, deep)
        return {key: value for key, value in mapping.items() if value is not None}


for _tag in ("bool", "int", "float", "timestamp"):
    _WordLoader.add_constructor(f"tag:yaml.org,2002:{_tag}", lambda _, node: node.value)


class _TypedLoader(yaml.SafeLoader):
    """Gives values their YAML types, and leaves keys as typed, such as a criterion named `no`."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        self.flatten_mapping(node)
        return {key.value: self.construct_object(value, deep) for key, value in node.value}


def load_config(path: str | Path) -> Config:
    """Read and check a config file. Local paths in it are relative to the file."""
    path = Path(path)
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path} is over 1 MB, which is too large for a config.")
        return parse_config(path.read_bytes(), path)
    except OSError as error:
        raise InputError(f"Cannot read the config {path}: {error.strerror}.") from None


def parse_config(source: bytes, path: Path) -> Config:
    """The config that a file at this path would be, with this content."""
    try:
        config = Config.model_validate(read_tree(source, path))
    except ValidationError as error:
        problems = "".join(f"\n  {_describe(problem)}" for problem in error.errors())
        raise InputError(f"{path} is not a valid config:{problems}") from None
    config._file = ConfigFile(path.absolute(), source)
    config.logs.path = _beside(path, config.logs.path)
    config.store = _beside(path, config.store)
    for criterion in config.criteria.values():
        criterion._folder = path.parent.resolve() if criterion.function else None
    return config


def read_tree(source: bytes, path: Path) -> dict[str, Any]:
    """The keys and values of a config, unchecked. Errors name the path."""
    try:
        tree = yaml.load(source, _WordLoader)
        if any(count > MAX_VALUES for count, _ in enumerate(_values(tree))):
            raise InputError(f"{path} expands to over {MAX_VALUES:,} values.")
        if not isinstance(tree, dict):
            raise InputError(f"{path} holds no config keys. `judgelib init LOGS` writes a config.")
        if endpoints := _with_params(tree):
            # These go to the model as JSON, so here a number must be a number.
            typed = _with_params(yaml.load(source, _TypedLoader))
            for name, endpoint in endpoints.items():
                endpoint["params"] = typed[name]["params"]
    except RecursionError:
        raise InputError(f"{path} is nested too deeply.") from None
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise InputError(
            f"{path}, line {line}: {error.problem}. Use plain spaces, and quote a value that "
            "holds {{ or a colon."
        ) from None
    except yaml.YAMLError:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    return tree


def _with_params(tree: dict[str, Any]) -> dict[str | None, dict[str, Any]]:
    """The endpoints that have `params`, by criterion. The common one is under None."""
    criteria = tree.get("criteria")
    owners = {**(criteria if isinstance(criteria, dict) else {}), None: tree}
    found = {name: own.get("endpoint") for name, own in owners.items() if isinstance(own, dict)}
    return {name: e for name, e in found.items() if isinstance(e, dict) and "params" in e}


def _values(tree: Any) -> Iterator[Any]:
    yield tree
    if isinstance(tree, dict | list):
        for branch in tree.values() if isinstance(tree, dict) else tree:
            yield from _values(branch)


def _beside(config_path: Path, location: str) -> str:
    if "://" in location:
        return location
    return str((config_path.parent / Path(location).expanduser()).resolve())


def _describe(problem: ErrorDetails) -> str:
    keys = [str(key) for key in problem["loc"] if key != "[key]"]
    if keys[-2:-1] in (["headers"], ["headers_env"]) and not re.fullmatch(r"[\w-]+", keys[-1]):
        keys.pop()  # a whole header, with its value, may have been typed as the name
    where = ".".join(keys)
    if problem["type"] == "extra_forbidden":
        return f"{where}: unknown key. {suggest(keys[-1], _section_at(keys[:-1]).model_fields)}"
    if problem["type"] == "missing":
        return f"{where}: this key is required."
    if problem["type"] == "string_pattern_mismatch":
        return f"{where}: must not be blank."
    message = problem["msg"].removeprefix("Value error, ")
    return f"{where}: {message}" if keys else message


def _section_at(keys: Sequence[str]) -> type[Section]:
    section: type[Section] = Config
    for position, key in enumerate(keys):
        if position != 1 or keys[0] != "criteria":  # that key is the criterion's own name
            section = section_in(section.model_fields[key].annotation) or section
    return section


def section_in(annotation: Any) -> type[Section] | None:
    """The section that a field's type holds, inside any union or mapping."""
    if isinstance(annotation, type) and issubclass(annotation, Section):
        return annotation
    return next(filter(None, map(section_in, get_args(annotation))), None)
