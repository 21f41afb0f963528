"""The rules under `redact`."""

from typing import Literal

from judgelib.config.section import Section, Text

Kind = Literal["email", "phone", "card", "secret"]


class Pattern(Section):
    """Text of the user's own kind to take out."""

    pattern: Text
    """A regular expression."""


Rules = list[Kind | Pattern]
