"""Telling what was said from the bookkeeping that is logged around it."""

import re
from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from typing import Any

from judgelib.judge.json_text import decoded, unpacked
from judgelib.judge.parts import is_filled
from judgelib.judge.spans.span import plain_name

_BOOKKEEPING = re.compile(
    # Ids and times
    r"((run|trace|span|parent|session|thread|conversation|request|response|previousresponse|user"
    r"|message|item|checkpoint|toolcall)?(id|uuid))|index|(created|updated|completed|ended)(at)?"
    r"|(started|finished)at|(start|end)time|timestamp|(latency|duration|elapsed)(ms|s|seconds)?"
    # Counts, costs and what others thought of it
    r"|.*(tokens|usage|usagedetails|metadata|logprobs)|tokencount|(total)?cost(usd|details)?"
    r"|.*scores?|feedback.*|rating|reward|label|safetyratings"
    # A request's settings, and a reply's wrapping
    r"|model(name|id|version)?|temperature|top[pk]|n|seed|stream.*|stop(sequences?)?|.*penalty"
    r"|tools|functions|toolchoice|paralleltoolcalls|responseformat|.*config|callbacks|extra.+"
    r"|type|object|.*(finish|stop)reason|systemfingerprint|servicetier|generationinfo|llmoutput"
    r"|.*signature|encryptedcontent|cachecontrol|toolcallchunks|example"
)
# In what an application itself gives, these may be the answer.
_MAY_BE_AN_ANSWER = re.compile(
    r".*scores?|feedback.*|rating|reward|label|(total)?cost|type|object|index|n|example|temperature"
)
_PROSE = re.compile(r"\S\s+\S|[^\x00-\u024f]")  # several words, or a script without spaces
_TIME = re.compile(r"\d{4}-\d\d-\d\d[ T][\d:.+Z-]+")


@lru_cache(maxsize=4096)
def is_bookkeeping(key: str) -> bool:
    return _BOOKKEEPING.fullmatch(plain_name(key)) is not None


def is_prose(value: Any) -> bool:
    return isinstance(value, str) and bool(_PROSE.search(value)) and not _TIME.fullmatch(value)


def is_never_an_answer(key: str) -> bool:
    return is_bookkeeping(key) and not _MAY_BE_AN_ANSWER.fullmatch(plain_name(key))


def pruned(
    value: Any, is_kept: Callable[[Any], bool], is_dropped: Callable[[str], bool] = is_bookkeeping
) -> Any:
    """Without some keys, and with only some of its texts and numbers. None if nothing is left."""
    value, prune = unpacked(value), partial(pruned, is_kept=is_kept, is_dropped=is_dropped)
    if isinstance(value, dict):
        fields = {key: prune(inner) for key, inner in value.items() if not is_dropped(key)}
        return {key: inner for key, inner in fields.items() if inner is not None} or None
    if isinstance(value, list):
        return [kept for inner in value if (kept := prune(inner)) is not None] or None
    return value if is_filled(value) and is_kept(value) else None


def only_prose(value: Any) -> Any:
    return pruned(value, is_prose)


def leaves(value: Any) -> Iterator[str]:
    """Each text and number in a value."""
    value = unpacked(value)
    if isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from leaves(inner)
    elif is_filled(value):
        yield decoded(value).strip()


def words(value: Any) -> set[str]:
    """What two spellings of one value have in common, such as JSON and Python's repr."""
    return set(re.findall(r"\w+", " ".join(leaves(value)).lower())) - {"none", "null"}


def canonical(value: Any) -> str:
    """One text for a value, whether it was logged as an object or as JSON with any spacing."""
    value = unpacked(value)
    return "[]" if value == [] else decoded(value)


def call_arguments(value: Any) -> Any:
    """What a decorator logs as `args` and `kwargs`, as the function was given it."""
    fields = unpacked(value)
    if not isinstance(fields, dict) or not fields or not fields.keys() <= {"args", "kwargs"}:
        return value
    args, kwargs = fields.get("args"), fields.get("kwargs")
    if args and kwargs:
        return value
    return args[0] if isinstance(args, list) and len(args) == 1 else args or kwargs or None
