"""Themes that may be shown where traces may not.

A theme is named by a sentence of the judge's reasoning, which may repeat a trace in any spelling
and with no quotation marks. So a name keeps only words that were known before any trace was: those
of `theme_words.txt`, and the criterion's own. That list must stay free of people, places, trades,
illnesses and the first and second person.
"""

import re
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from unicodedata import normalize

from judgelib.config.criterion import Criterion
from judgelib.questions.themes import Themes
from judgelib.stats.phrases import GAP, words_of

MOST_THEMES = 3
_ENDINGS = {
    "s": [""],
    "es": [""],
    "ies": ["y"],
    "ed": ["", "e"],
    "ied": ["y"],
    "ing": ["", "e"],
    "ly": ["", "le"],
}


@dataclass(frozen=True)
class SafeTheme:
    """A theme that grew."""

    id: str
    name: str | None  # with a gap for each word that may be a trace's; None if that is most
    share: float
    share_before: float | None


def safe_themes(themes: Themes, criterion: Criterion) -> list[SafeTheme]:
    grown = [theme for theme in themes.found if theme.grew][:MOST_THEMES]
    own = " ".join([criterion.rubric, *criterion.labels])
    return [SafeTheme(t.id, safe_words(t.name, own), t.share, t.share_before) for t in grown]


def safe_words(name: str, config_text: str) -> str | None:
    """The name with gaps. None if they would be most of it."""
    name, given = normalize("NFKC", name), words_of(normalize("NFKC", config_text))
    # Where a word is one character, a few of the rubric's could spell anything.
    known = _listed() | {s for word in given if len(word) > 2 for s in _stems(word.casefold())}
    shown, words, kept = "", words_of(name), 0
    for number, word in enumerate(words):
        between, _, name = name.partition(word)
        may_be_a_name = number > 0 and word.istitle() and word not in given
        is_safe = not may_be_a_name and not known.isdisjoint(_stems(word.casefold()))
        shown += _plain(between) + (word if is_safe else GAP)
        kept += is_safe
    shown = re.sub(rf"{GAP}(\W*{GAP})*(\.$)?", GAP, shown + _plain(name))
    return shown if 2 * kept >= len(words) > 0 else None


@cache
def _listed() -> frozenset[str]:
    return frozenset((files("judgelib.report") / "theme_words.txt").read_text("utf-8").split())


def _stems(word: str) -> set[str]:
    """The word, and those of which it may be a regular English form."""
    stems = {
        word.removesuffix(ending) + tail
        for ending, tails in _ENDINGS.items()
        if word.endswith(ending)
        for tail in tails
    }
    stems |= {re.sub(r"([^aeiou])\1$", r"\1", stem) for stem in stems}  # as in "omitted"
    stems |= {stem.removeprefix("un") for stem in (word, *stems)}
    return {word, *(stem for stem in stems if len(stem) > 2)}


def _plain(between_words: str) -> str:
    """Symbols and numerals can spell something too."""
    return re.sub(r"[^ .,;:!?()'\u2019\-]+", GAP, between_words.replace("...", GAP))
