import click
from click.shell_completion import get_completion_class

from patchq.cli.console import say


@click.command("completion")
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def command(context: click.Context, shell: str) -> None:
    """Print a script that completes commands, options and patch names.

    \b
    Examples:
      eval "$(patchq completion bash)"
      patchq completion fish > ~/.config/fish/completions/patchq.fish
    """
    completion = get_completion_class(shell)
    assert completion
    say(completion(context.find_root().command, {}, "patchq", "_PATCHQ_COMPLETE").source())
