"""The kinds of trial other than `run`. Each module has a `main(context)`."""
