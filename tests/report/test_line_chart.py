import re

import pytest

from judgelib.report.line_chart import Line, Slot, line_chart


def drawn(values):
    return line_chart("A chart", [Slot("<b>")] * len(values), [Line("<i>", values)])


def test_a_missing_value_is_a_gap_and_names_stay_text():
    chart = drawn([0, 1, None, 0.5])
    assert 'd="M12.5,100.0 37.5,0.0M87.5,50.0"' in chart
    assert "<b>" not in chart
    assert "<i>" not in chart


@pytest.mark.parametrize("values", [[None], [0], [0.3, 0.3], [-0.4, 1], [0.851, 0.852], [7, 3e6]])
def test_the_axis_reaches_every_value_in_a_few_steps(values):
    ticks = list(map(float, re.findall(r'class="y".*?>(.*?)<', drawn(values))))
    assert 2 <= len(ticks) <= 7
    assert all(ticks[0] <= value <= ticks[-1] for value in values if value is not None)
