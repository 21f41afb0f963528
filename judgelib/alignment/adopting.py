"""How to make a version that was tried the config's own judge."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import msgspec

from judgelib.alignment.history import TriedJudge
from judgelib.alignment.judges import current_judge, load_judge
from judgelib.config import Config
from judgelib.config.editing import Replacement, Tree, applied, replacements
from judgelib.config.file import ConfigFile
from judgelib.config.load import parse_config, read_tree
from judgelib.errors import InputError
from judgelib.judge.prompt import Judge
from judgelib.redaction.redactor import sealed
from judgelib.store.bucket import Bucket

_OF_THE_ENDPOINT = "model", "params", "reply_format", "revision"
_OF_THE_CRITERION = "rubric", "function", "input", "labels", "truncate"
# The other fields of a judge, in the config's words. No YAML is offered for their content.
_OTHERS = {
    "examples": "few_shot examples",
    "redact": "redact",
    "derived": "logs.derive",
    "source": "function's code",
    "truth": "passing",
}


@dataclass(frozen=True)
class Adoption:
    """How a version differs from the config's judge, and the edits that would make it that."""

    differences: dict[str, list[str]]  # by criterion
    replacements: list[Replacement]  # in the config file; none if no edit of it gives this version
    notes: list[str]


def adoption(
    config: Config, wanted: Mapping[str, TriedJudge], own: Mapping[str, Judge]
) -> Adoption:
    """`own` are the config's judges, and `wanted` those to take the place of some of them."""
    store = Bucket(config.store)
    judges = {
        name: judge for name, tried in wanted.items() if (judge := load_judge(store, tried.version))
    }
    differing = {name: _differing(judge, own[name]) for name, judge in judges.items()}
    versions = {name: judge.version for name, judge in (dict(own) | dict(wanted)).items()}
    found = _replacements(config.file, judges, differing, versions) if config.file else []
    notes = [
        f"{name} ran on {tried.model}{f' at {tried.base_url}' if tried.base_url else ''}. The "
        "address, key, price and limits are no part of a version: see that the config's suit it."
        for name, tried in wanted.items()
        if "model" in differing.get(name, ()) and not judges[name].function
    ]
    if not found:
        notes = [
            "No edit can be offered that gives exactly this version. Put back what differs, or "
            "run its rubric again, which makes a version with the config's other settings."
        ]
    named = {name: [_OTHERS.get(key, key) for key in keys] for name, keys in differing.items()}
    return Adoption(named, found, notes)


def _differing(stored: Judge, own: Judge) -> list[str]:
    now = vars(own) | {"redact": sealed(own.redact)}
    keys = *_OF_THE_CRITERION, *_OF_THE_ENDPOINT, *_OTHERS
    if bool(stored.function) != bool(own.function):  # these then follow from that
        now |= {"source": stored.source, "truth": stored.truth}
    return [key for key in keys if getattr(stored, key) != now[key]]


def _replacements(
    file: ConfigFile,
    judges: Mapping[str, Judge],
    differing: Mapping[str, list[str]],
    versions: Mapping[str, str],
) -> list[Replacement]:
    """Only such as are seen to give every criterion its version."""
    text = file.source.decode("utf-8-sig", "replace").replace("\r\n", "\n")
    with suppress(InputError):
        tree = read_tree(text.encode(), file.path)
        for new in _candidates(tree, judges, differing):
            with suppress(InputError):
                found = replacements(text, tree, new) or []
                edited = parse_config(applied(text, found).encode(), file.path)
                if all(current_judge(edited, name).version == v for name, v in versions.items()):
                    return found
    return []


def _candidates(
    tree: Tree, judges: Mapping[str, Judge], differing: Mapping[str, list[str]]
) -> Iterator[Tree]:
    """The common endpoint is changed if no other criterion minds, and else a criterion's own."""
    for place in "common", "own", "own, inheriting nothing":
        new: Tree = msgspec.to_builtins(tree)  # a copy, in which aliases share nothing
        for name, judge in judges.items():
            criterion, keys = new["criteria"][name], differing[name]
            _restore(criterion, judge, keys)
            for key in () if judge.function else _OF_THE_ENDPOINT:
                if key in keys or place == "own, inheriting nothing":
                    is_common = place == "common" and key not in criterion.get("endpoint", ())
                    owner = new if is_common else criterion
                    owner.setdefault("endpoint", {})[key] = getattr(judge, key)
        yield new


def _restore(criterion: Tree, judge: Judge, keys: list[str]) -> None:
    values: dict[str, Any] = {key: getattr(judge, key) for key in _OF_THE_CRITERION} | {
        "labels": list(judge.labels),
        "truncate": judge.truncate
        and {"max_chars": str(judge.truncate[0]), "keep": judge.truncate[1]},
    }
    for key in _OF_THE_CRITERION:
        if key in keys and values[key]:
            criterion[key] = values[key]
        elif key in keys:
            del criterion[key]
    if judge.examples:
        criterion.setdefault("few_shot", {})
    else:
        criterion.pop("few_shot", None)
    criterion.pop("endpoint" if judge.function else "timeout", None)
