"""The bars that a candidate is held to."""

from dataclasses import dataclass
from typing import Self

from judgelib.config.criterion import Criterion
from judgelib.errors import InputError


@dataclass(frozen=True)
class Bars:
    """The least that a figure may be, and the most that it may fall. One may be None."""

    least: float | None
    most_drop: float | None

    @classmethod
    def of(
        cls, name: str, criterion: Criterion, least: float | str | None, drop: float | str | None
    ) -> Self:
        if not (criterion.passing or criterion.scale):
            raise InputError(
                f"{name!r} has no `passing` and is not `ordered`, so it has no figure to put a "
                "bar on. Set one of them, or name another with --criterion."
            )
        bars = cls(_number("--min", least), _number("--max-drop", drop))
        low, high = ends_of(criterion)

        def require(option: str, given: object, fits: bool, of_rate: str, of_mean: str) -> None:
            if not fits or ("%" in str(given) and not criterion.passing):
                advice = of_rate if criterion.passing else f"is on its mean: give {of_mean}"
                raise InputError(f"{option} {given}: the bar for {name!r} {advice}.")

        require(
            "--min",
            least,
            bars.least is None or low < bars.least < high,
            "is above 0 and under 1. Write 0.85 or 85%",
            f"a number above {low:g} and under {high:g}",
        )
        require(
            "--max-drop",
            drop,
            bars.most_drop is None or 0 <= bars.most_drop < high - low,
            "is 0 or more, and under 1. For two points, write 0.02 or 2%",
            f"a number from 0 to under {high - low:g}",
        )
        return bars


def ends_of(criterion: Criterion) -> tuple[float, float]:
    """The least and the most that its figure can be."""
    values = [0.0, 1.0] if criterion.passing else criterion.scale.values()
    return min(values), max(values)


def _number(option: str, given: float | str | None) -> float | None:
    if given is None:
        return None
    text = str(given).strip()
    try:
        return float(text.removesuffix("%").strip() + "e-2" * text.endswith("%"))
    except ValueError:
        raise InputError(f"{option} takes a number, such as 0.85 or 85%, not {text!r}.") from None
