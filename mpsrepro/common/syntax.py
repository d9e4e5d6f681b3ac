"""Whether text is Python, for a build that may run a newer Python than this one."""

import ast
import re
import warnings

# Where Python's grammar has grown since 3.11: f- and t-strings, type parameters, `except A, B`, lazy imports.
NEWER_SYNTAX = re.compile(r"""\b(?i:r?[ft]r?)["']|\b(def|class) \w+\[|\btype \w|\bexcept\b.*,|\blazy \w""")


def parse(source: str) -> ast.Module:
    """Raises SyntaxError and nothing else, and keeps the compiler's warnings for the trial."""
    with warnings.catch_warnings(action="ignore"):
        try:
            return ast.parse(source)
        except ValueError as error:
            raise SyntaxError(str(error)) from error
        except (RecursionError, MemoryError) as error:
            raise SyntaxError("too many nested expressions") from error


def syntax_error(source: str) -> SyntaxError | None:
    try:
        parse(source)
    except SyntaxError as error:
        return None if is_newer_python(source, error) else error
    with warnings.catch_warnings(action="ignore"):
        try:
            compile(source, "<repro>", "exec", dont_inherit=True)
        except SyntaxError as error:  # Such as `return` outside a function.
            return error
        except RecursionError:
            return SyntaxError("too many nested expressions")
    return None


def is_newer_python(source: str, error: SyntaxError) -> bool:
    """LibCST knows the latest grammar, whichever Python runs it."""
    if "too many" in error.msg or not NEWER_SYNTAX.search(source):  # Deep nesting overflows LibCST's stack.
        return False
    import libcst  # Slow to import, and nearly every script parses without it.

    try:
        libcst.parse_module(source)
    except (libcst.ParserSyntaxError, libcst.CSTValidationError, libcst.CSTLogicError, SyntaxError):
        return False
    return True


def describe(error: SyntaxError) -> str:
    return f"syntax error{f' on line {error.lineno}' if error.lineno else ''}: {error.msg}"


def has_code(source: str) -> bool:
    return any(line.strip()[:1] not in ("", "#") for line in source.split("\n"))
