"""The command line: the only layer that prints or exits."""

import errno
import importlib
import pkgutil
from typing import Any

import click

from patchq import posix
from patchq.cli import commands
from patchq.cli.console import Console
from patchq.errors import MachineError, PatchqError

_INTERRUPTED = 130


class _Group(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return [module.name for module in pkgutil.iter_modules(commands.__path__)]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        """Import the command that runs, and no other. For an unknown name import all, so that click can suggest one."""
        names = self.list_commands(ctx)
        for name in [cmd_name] if cmd_name in names else names:
            self.add_command(importlib.import_module(f"{commands.__name__}.{name}").command)
        return super().get_command(ctx, cmd_name)

    def invoke(self, ctx: click.Context) -> Any:
        """Run the command, and turn an error into a message and an exit code."""
        console = ctx.ensure_object(Console)
        posix.interrupt_on_termination()
        try:
            return super().invoke(ctx)
        except PatchqError as error:
            failure = error
        except OSError as error:
            if error.errno == errno.EPIPE:
                raise
            failure = MachineError(str(error), hint="Mend that, then run the command again.")
        except MemoryError:
            failure = MachineError("out of memory", hint="Free some, then run the command again.")
        except KeyboardInterrupt:
            console.step("Interrupted. Run the command again to carry on.")
            raise SystemExit(_INTERRUPTED) from None
        console.error(failure)
        raise SystemExit(failure.exit_code)


@click.group("patchq", cls=_Group, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(package_name="patchq", prog_name="patchq")
def main() -> None:
    """Apply a patch series to a pinned upstream, build it into a wheel, and prove that each patch is needed.

    The project is the nearest folder, upward, that has a patchq.toml.

    \b
    Example:
      patchq apply && patchq build && patchq check --prove

    \b
    Exit codes:
      0    done
      1    a patch, the build, a test or the gate fails, a conflict waits, or a bump is blocked
      2    wrong usage or configuration, or a source gives another tree than the pinned one
      3    the machine lacks something: a tool, a package, a source, disk space
      4    refused, because work would be lost
      130  interrupted
    """
