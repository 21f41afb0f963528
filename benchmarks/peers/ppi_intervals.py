"""PPI++'s intervals. It reads JSON of levels, verdicts and draws, and prints [draw][level]."""

import json
import sys

import numpy as np
from ppi_py import ppi_mean_ci

if __name__ == "__main__":
    given = json.load(sys.stdin)
    traffic = np.array(given["verdicts"], float)

    def interval(draw: list[list[float]], level: float) -> list[float]:
        human, judge, weights = np.array(draw, float)
        limits = ppi_mean_ci(human, judge, traffic, alpha=1 - level, w=weights)
        return [float(limit[0]) for limit in limits]

    print(json.dumps([[interval(d, level) for level in given["levels"]] for d in given["draws"]]))
