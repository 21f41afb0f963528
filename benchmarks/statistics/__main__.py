"""Print the chosen measurements as Markdown tables. All are seeded."""

from collections.abc import Callable, Iterable
from pathlib import Path

import click

from benchmarks.statistics import (
    advice,
    alerts,
    change,
    check,
    classes,
    clusters,
    compare,
    drawn,
    freshness,
    grid,
    mean_drops,
    not_applicable,
    public,
    rivals,
    sampling,
    scale,
    segments,
    shadow,
    stream,
    themes,
    unfair_labels,
    why,
)
from benchmarks.statistics.score import Row

SIMULATED: dict[str, Callable[[], Iterable[Row]]] = {
    "drawn": drawn.run_simulated,
    "drawn-segments": drawn.run_weak_segments,
    "stream": stream.run,
    "stream-forecast": stream.run_forecast,
    "freshness": freshness.run,
    "unfair": unfair_labels.run_simulated,
    "not-applicable": not_applicable.run,
    "grid": grid.run,
    "segments": segments.run_simulated,
    "clusters": clusters.run,
    "change": change.run,
    "alerts": alerts.run,
    "why": why.run,
    "mean-drops": mean_drops.run,
    "drift": change.run_drift,
    "sampling": sampling.run,
    "advice": advice.run,
    "shadow": shadow.run,
    "compare-kinder": compare.run_kinder,
    "compare-paired": compare.run_paired_classes,
    "compare-power": compare.run_power,
    "compare-advice": compare.run_advice,
    "compare-others": compare.run_other_figures,
    "check": check.run,
    "themes": themes.run,
    "classes": classes.run_simulated,
    "classes-arms": classes.run_arms,
    "classes-long": classes.run_long_scales,
    "accuracy": scale.run_accuracy,
    "speed": scale.run_speed,
    "drawn-speed": scale.run_drawn_speed,
}
ON_PUBLIC_DATA: dict[str, Callable[[Path], Iterable[Row]]] = {
    "public": segments.run_public,
    "drawn-public": drawn.run_public,
    "drawn-segments-public": drawn.run_segments,
    "unfair-public": unfair_labels.run_public,
    "classes-public": classes.run_public,
    "rivals": rivals.run,
    "compare-public": compare.run_public,
    "themes-public": themes.run_public,
}
NAMES = [*SIMULATED, *ON_PUBLIC_DATA]


@click.command()
@click.argument("names", nargs=-1, type=click.Choice(NAMES))
@click.option(
    "--data",
    type=click.Path(path_type=Path),
    default=public.DEFAULT_FOLDER,
    help="The folder that holds nq301/ and xstest/.",
)
def main(names: tuple[str, ...], data: Path) -> None:
    """Run the named measurements, or all of them."""
    for name in names or NAMES:
        click.echo(f"\n## {name}\n")
        if name in SIMULATED:
            _print(SIMULATED[name]())
        elif data.is_dir():
            _print(ON_PUBLIC_DATA[name](data))
        else:
            click.echo(f"Skipped: there is no {data}. Name the public data's folder with --data.")


def _print(rows: Iterable[Row]) -> None:
    for number, row in enumerate(rows):
        if number == 0:
            click.echo(f"| {' | '.join(row)} |\n{'|---' * len(row)}|")
        cells = (f"{cell:.3f}" if isinstance(cell, float) else str(cell) for cell in row.values())
        click.echo(f"| {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
