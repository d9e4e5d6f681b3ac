"""IPython's own syntax, as plain Python. Shell escapes are left out, never run."""

import json
import re

VARIABLE = re.compile(r"%(?:set_)?env\s+(\w+)\s*[=\s]\s*(.*?)\s*")
TIMED = re.compile(r"%(?:time|timeit|prun)\s+(?:-[nrp]\s*\d+\s+|-[oqtc]\s+)*(.+)")
OTHER = re.compile(
    r"%%?[a-z_]+(\s.*)?|!(?!=).*|[\w.]+\?\??|\?\??[\w.]+|\w+\s*=\s*[!%][a-z].*|pip3? install .*"
)
FOREIGN_CELL = re.compile(r"\s*%%(?!(time|timeit|capture|prun|python3?)\b)")


def set_variable(name: str, value: str) -> str:
    return f"os.environ[{json.dumps(name)}] = {json.dumps(value, ensure_ascii=False)}"


def without_magic(line: str) -> str:
    code = line.strip()
    indent = line[: len(line) - len(line.lstrip())]
    if variable := VARIABLE.fullmatch(code):
        return indent + set_variable(variable[1], variable[2].strip("'\""))
    if timed := TIMED.fullmatch(code):
        return indent + timed[1]
    if OTHER.fullmatch(code):
        return f"{indent}pass" if indent else ""  # It may be all that a block holds.
    return line


def is_foreign_cell(cell: str) -> bool:
    """Such as `%%bash` or `%%writefile`."""
    return FOREIGN_CELL.match(cell) is not None
