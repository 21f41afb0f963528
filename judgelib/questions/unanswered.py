"""Why a sound question has no answer. Among several periods, each such one gets a status."""

from collections.abc import Callable, Iterable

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


def answer_each[Q, A](
    questions: Iterable[Q], answer: Callable[[Q], A], without: Callable[[Q, str, list[str]], A]
) -> list[A]:
    """One with no answer gets what `without` makes of its status and notes. Some must have one."""
    found, errors = list[A](), list[Unanswered]()
    for question in questions:
        try:
            found.append(answer(question))
        except Unanswered as error:
            errors.append(error)
            found.append(without(question, error.status, [str(error)]))
    if len(errors) == len(found):
        raise min(errors, key=lambda error: isinstance(error, NoRows))  # which says the least
    return found
