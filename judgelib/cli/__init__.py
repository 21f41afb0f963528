"""The `judgelib` command. Each subcommand is a thin shell over a public function."""

import logging
import signal
from typing import Any

import click

from judgelib.cli import (
    align,
    calibration,
    check,
    compare,
    demo,
    estimate,
    failures,
    forget,
    init,
    labels,
    plan,
    rate,
    results,
    run,
    serve,
    store,
    why,
)
from judgelib.cli.logs import logging_to_stderr
from judgelib.engine.tuning import tune_process
from judgelib.errors import Interrupted, JudgelibError
from judgelib.version import VERSION

# In the order in which a new user needs them.
_COMMANDS = [
    *(demo.demo, init.init, labels.labels, align.align, serve.serve, calibration.calibrate),
    *(plan.plan, run.run, run.backfill, calibration.drift, run.nightly),
    *(rate.rate, compare.compare, check.check, why.why, failures.failures),
    *(results.report, results.explain, store.schema, store.store, forget.forget, estimate.estimate),
]


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)

    def invoke(self, ctx: click.Context) -> Any:
        tune_process()
        previous = signal.signal(signal.SIGTERM, _stop)
        try:
            try:
                return super().invoke(ctx)
            except KeyboardInterrupt:
                raise Interrupted(signal.SIGINT) from None
        except JudgelibError as error:
            logging.getLogger("judgelib").error(error, extra={"exit_code": error.exit_code})
            ctx.exit(error.exit_code)
        finally:
            signal.signal(signal.SIGTERM, previous)


def _stop(number: int, _frame: object) -> None:
    raise Interrupted(number)


@click.group(
    cls=_Commands, commands=_COMMANDS, context_settings={"help_option_names": ["-h", "--help"]}
)
@click.version_option(VERSION)
@click.option(
    "--log-format",
    type=click.Choice(["text", "json"]),
    default="text",
    envvar="JUDGELIB_LOG_FORMAT",
    show_envvar=True,
    help="How progress and errors are written to stderr.",
)
@click.pass_context
def main(ctx: click.Context, log_format: str) -> None:
    """The true pass rate of production traffic, from an LLM judge and a few human labels.

    \b
    Exit codes:
      0  done
      1  a bug
      2  bad usage, config or input
      3  stopped; the same command resumes it
      4  done, but a figure is missing, marked or held, or an alert fired
    """
    ctx.with_resource(logging_to_stderr(log_format))
