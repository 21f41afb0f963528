"""Why a sound question has no answer. Among several periods, each such one gets a status."""

from judgelib.errors import InputError


class Unanswered(InputError):
    """The base of these."""

    status: str


class NoRows(Unanswered):
    """A period has no published day, or a slice has no row."""

    status = "no_data"


class SeveralJudges(Unanswered):
    """A period's days were judged by more than one version."""

    status = "several_judges"


class OtherConfig(Unanswered):
    """Days were counted under other labels or filters than each other, or than the config's."""

    status = "other_config"


class LogsExpired(Unanswered):
    """The logs no longer hold the rows that a day was published with."""

    status = "logs_expired"
