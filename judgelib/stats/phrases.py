"""A judge's reasoning without its particulars, and the terms of that, in any language."""

from itertools import pairwise

import polars as pl

GAP = "…"
# In scripts that put no spaces between words, each character is a token, as are Korean's syllables.
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}ー\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_LETTER = rf"[\p{{L}}\p{{M}}--[{_UNSPACED}]]"
_TOKEN = rf"[[{_UNSPACED}]&&\p{{L}}]\p{{M}}*|{_LETTER}+"
_QUOTES = "``", '""', "“”", "„“", "„”", "«»", "»«", "「」", "『』", "《》"
_QUOTED = "|".join(["```[^`]*```", *(f"{q[0]}[^{q}]*{q[1]}" for q in _QUOTES)])
# A single quote may be an apostrophe, so it opens and closes only outside a word.
_OPEN, _CLOSE, _EDGE = r"['\u2018]", r"['\u2019]", rf"^|$|\W|[{_UNSPACED}]"
_IN_SINGLE_QUOTES = rf"({_EDGE}){_OPEN}(?:[^{_OPEN}{_CLOSE}]|\w{_CLOSE}{_LETTER})*{_CLOSE}({_EDGE})"
_ID_CHARACTER = r"[A-Za-z0-9_\-]"
_PARTICULAR = "|".join(
    [
        r"\[[a-z_]+(?::[0-9a-f]+)?\]",  # what `redact` leaves
        r"[a-z]+://[!-~]+|[\w.+\-&&[:ascii:]]+@[\w.\-&&[:ascii:]]+\w",
        rf"{_ID_CHARACTER}*\d+(?:[.,:/]\d+|{_ID_CHARACTER}|\d)*",
    ]
)
_SENTENCE = r"(?:[^\p{Sentence_Terminal}\n]|[.!?][^\s\p{Lu}])+\p{Sentence_Terminal}?"
_MOST_CHARACTERS, _MOST_TOKENS = 1500, 200


def without_particulars(texts: pl.Series) -> pl.Series:
    """Each quotation, number, id and address becomes a gap. They vary within any theme."""
    return (
        texts.fill_null("")
        .str.replace_all(_QUOTED, GAP)
        .str.replace_all(_IN_SINGLE_QUOTES, f"${{1}}{GAP}${{2}}")
        .str.head(_MOST_CHARACTERS)
        .str.replace_all(_PARTICULAR, GAP)
        .str.replace_all(rf"{GAP}(?:[\s,]*{GAP})+", GAP)
    )


def terms_of(texts: pl.Series) -> list[list[str]]:
    """Each text's tokens, and its pairs of neighbours."""
    tokens = texts.str.normalize("NFKC").str.to_lowercase().str.extract_all(_TOKEN)
    firsts = tokens.list.head(_MOST_TOKENS).to_list()
    return [[*own, *map(" ".join, pairwise(own))] for own in firsts]


def sentences_of(texts: pl.Series) -> pl.Series:
    """The distinct ones, in order."""
    found = texts.str.extract_all(_SENTENCE).explode().drop_nulls()
    return found.str.replace_all(r"\s+", " ").str.strip_chars().unique().sort()


def words_of(text: str) -> list[str]:
    """Its tokens, as they are spelled."""
    words: list[str] = pl.Series([text]).str.extract_all(_TOKEN).to_list()[0]
    return words
