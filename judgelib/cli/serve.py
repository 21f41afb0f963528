"""`judgelib serve`: the labelling page, the alignment page and the admin API."""

import gc
import sys

import click

import judgelib
from judgelib.cli.shared import config_argument


@click.command()
@config_argument
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=8000,
    show_default=True,
    help="0 takes any free port.",
)
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
def serve(config: judgelib.Config, port: int, host: str) -> None:
    """Serve the labelling page, the alignment page and the admin API.

    The key is taken from JUDGELIB_ADMIN_KEY. With none set, one is generated and printed.
    """
    from judgelib.web.access import KEY_VARIABLE, admin_key

    key, is_generated = admin_key()

    def announce(url: str) -> None:
        gc.freeze()  # else a request now and then waits while every loaded label is walked
        # A request lets go of the GIL at each system call, and waits this long for busy threads.
        sys.setswitchinterval(0.0005)
        click.echo(f"Open {url}")
        if is_generated:
            click.echo(f"Admin key: {key}\nSet {KEY_VARIABLE} to keep one key across restarts.")
        if host not in ("127.0.0.1", "localhost", "::1"):
            click.echo("Warning: this is plain HTTP. Put a TLS proxy in front of it.", err=True)

    judgelib.serve(config, key, host=host, port=port, on_ready=announce)
