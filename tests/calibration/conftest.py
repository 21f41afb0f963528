import pytest

from tests.calibration.team import Team


@pytest.fixture
def team(project):
    project.set(statistics__confidence=0.99)  # so that no test hangs on the luck of one draw
    return Team(project)
