"""The `secondguess` command. Each subcommand imports what it needs only when it runs."""

import sys
from collections.abc import Callable, Sequence

from cyclopts import App, Parameter

from secondguess.cli.check import check
from secondguess.cli.compare import compare
from secondguess.cli.fit import fit
from secondguess.cli.predict import predict
from secondguess.cli.run import run
from secondguess.cli.suggest import suggest
from secondguess.core.errors import exit_on_user_error
from secondguess.pipeline.runtime import initialise_process

app = App(
    name="secondguess",
    help="Is the error in the measurement or in the model?",
    default_parameter=Parameter(negative=(), consume_multiple=True),
    result_action="return_value",
)
COMMANDS: list[Callable[..., None]] = [compare, fit, predict, suggest, run, check]
for index, command in enumerate(COMMANDS):
    app.command(command, sort_key=index)


def main(arguments: Sequence[str] | None = None) -> None:
    """Run the command with `arguments`, which default to those of this process."""
    initialise_process()
    try:
        with exit_on_user_error():
            app(arguments)
    except KeyboardInterrupt:
        sys.exit(130)
