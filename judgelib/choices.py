"""The labels of a criterion, however a judge, a person or a spreadsheet spells them."""

import re
from collections.abc import Iterable, Sequence
from unicodedata import normalize

_WHOLE_NUMBER = re.compile(r"(-?\d+)(?:[.,]0+)?(?:e\+?0+)?")
_NOT_APPLICABLE = ("n/a", "na", "n.a", "not applicable", "not_applicable", "not-applicable")
NOT_APPLICABLE_SPELLINGS = (*_NOT_APPLICABLE, "none")  # as a label, `none` may be a grade


def spelling(value: object) -> str:
    """What is left of a label without case, stray spaces, a full stop or a trailing `.0`."""
    text = " ".join(normalize("NFKC", str(value)).split()).casefold().removesuffix(".")
    whole = _WHOLE_NUMBER.fullmatch(text)
    return whole[1] if whole else text


class Choices:
    """A set of labels, and the rule that matches a value to one of them.

    Any spelling of n/a matches the one label that is spelt so, or else the one `not_applicable`.
    """

    def __init__(self, labels: Iterable[str], not_applicable: Sequence[str] = ()) -> None:
        self.labels = tuple(labels)
        meant = [x for x in self.labels if spelling(x) in _NOT_APPLICABLE] or not_applicable
        others = dict.fromkeys(NOT_APPLICABLE_SPELLINGS, meant[0]) if len(meant) == 1 else {}
        self._by_spelling = others | {spelling(label): label for label in self.labels}

    def match(self, value: object) -> str | None:
        """The label that the whole value spells, or None. A part of a value never matches."""
        if isinstance(value, str) and value in self.labels:
            return value
        return self._by_spelling.get(spelling(value))
