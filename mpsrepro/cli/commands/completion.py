import click
from click.shell_completion import get_completion_class


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
def command(shell: str) -> None:
    """Print the script that completes commands, options and catalogue names.

    \b
    Examples:
      eval "$(mpsrepro completion zsh)"    in ~/.zshrc
      mpsrepro completion fish | source    in ~/.config/fish/config.fish
    """
    completion = get_completion_class(shell)
    assert completion is not None
    click.echo(
        completion(
            click.get_current_context().find_root().command, {}, "mpsrepro", "_MPSREPRO_COMPLETE"
        ).source()
    )
