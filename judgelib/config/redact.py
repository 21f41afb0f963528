"""The rules under `redact`."""

from typing import Annotated, Any, Literal, get_args

from pydantic import AfterValidator, BeforeValidator, Field, WrapValidator, field_validator

from judgelib.config.section import Section, Text
from judgelib.errors import suggest

Kind = Literal["email", "phone", "card", "secret"]
_EVERY_EDGE = b"aa  a\n\na \n a"  # each pair of neighbours that `\b`, `^` and `$` tell apart


class Pattern(Section):
    """Text of the user's own kind to take out."""

    pattern: Annotated[Text, Field(max_length=10_000)]
    """A regular expression, as RE2 reads it. Each whole match becomes `[redacted]`."""

    @field_validator("pattern")
    @classmethod
    def _usable(cls, pattern: str) -> str:
        if "\b" in pattern:
            raise ValueError(r"YAML reads \b in double quotes as a backspace; use single quotes")
        if r"\C" in pattern.replace(r"\\", ""):
            raise ValueError(r"\C may match half a character; write . instead")
        compiled = _compiled(pattern)
        places = [(text, at) for text in (b"", b" ", _EVERY_EDGE) for at in range(len(text) + 1)]
        if any(compiled.fullmatch(text, at, at) for text, at in places):
            raise ValueError("it matches the empty string; require a character, as + does")
        return pattern


def _compiled(*patterns: str) -> Any:
    """The patterns as one. They get half of the memory that Arrow allows, and our own the rest."""
    import re2

    options = re2.Options()
    options.log_errors, options.max_mem = False, 4 << 20
    try:
        for pattern in patterns:
            re2.compile(pattern.encode(), options)
        return re2.compile("|".join(f"(?:{p})" for p in patterns).encode(), options)
    except re2.error as error:
        # The rest of the message quotes the pattern, which may spell a secret.
        cause = error.args[0].decode(errors="replace").partition(":")[0]
        raise ValueError(
            f"{cause}. Write it for RE2, which has no lookahead, lookbehind, backreferences or "
            r"counts over 1000, and put \ before a literal ( ) [ ] * + ? or ."
        ) from None


def _rule(value: Any, _: Any) -> Any:
    # Choosing the branch here keeps the error to the one that the user meant.
    if isinstance(value, dict) and list(value) != ["pattern"]:
        raise ValueError("write it as {pattern: '...'}, with no other key")
    if isinstance(value, dict | Pattern):
        return Pattern.model_validate(value)
    if (kind := str(value).strip().lower()) not in get_args(Kind):
        advice = suggest(kind, get_args(Kind))
        raise ValueError(f"this is no kind. {advice} For your own, write {{pattern: '...'}}.")
    return kind


def _as_list(value: Any) -> Any:
    if isinstance(value, str):
        return value.split(",")
    return [value] if isinstance(value, dict | Pattern) else value


def _fit_together(rules: list[Kind | Pattern]) -> list[Kind | Pattern]:
    if patterns := [rule.pattern for rule in rules if isinstance(rule, Pattern)]:
        _compiled(*patterns)
    return rules


Rules = Annotated[
    list[Annotated[Kind | Pattern, WrapValidator(_rule)]],
    BeforeValidator(_as_list),
    AfterValidator(_fit_together),
]
