import pytest

from tests.forgetting.planted import plant, quoting_verdict


@pytest.fixture
def quoting(project, server):
    server.judge = quoting_verdict
    project.store.mkdir(exist_ok=True)
    return project


@pytest.fixture
def published(quoting):
    """A published day of 30 rows, of which one holds the phrase."""
    quoting.write_logs(plant(quoting))
    quoting.run("--uncalibrated", code=4)
    return quoting
