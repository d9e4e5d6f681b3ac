"""Many small repros in one command, so that torch is imported once for all of them."""

import textwrap


def run_batch(cli, sources, *flags, folder="batch", env=None):
    """Save each source under its name, run the folder, and return the outcomes by name."""
    (cli.folder / folder).mkdir(parents=True, exist_ok=True)
    for name, source in sources.items():
        (cli.folder / folder / f"{name}.py").write_text(textwrap.dedent(source).lstrip("\n"))
    return cli("run", *(f"{folder}/{name}.py" for name in sources), "--json", *flags, env=env).outcomes


def fields(outcome, *names):
    return tuple(outcome[name] for name in names)
