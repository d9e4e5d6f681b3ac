"""Make the README's picture from a real run: `python scripts/screenshot.py`."""

import io
import os
import subprocess
import sys
from pathlib import Path

from rich.console import Console
from rich.text import Text

ROOT = Path(__file__).resolve().parents[1]
WORDS = ["mpsrepro", "run", "cpu_avg_pool3d_strided_out"]
COLUMNS = 88

variables = os.environ | {"FORCE_COLOR": "1", "COLUMNS": str(COLUMNS)}
run = subprocess.run([sys.executable, "-m", *WORDS], env=variables, capture_output=True, text=True)
console = Console(record=True, width=COLUMNS, file=io.StringIO())
console.print(Text(f"$ {' '.join(WORDS)}", "bold"))
console.print(Text.from_ansi(run.stdout.rstrip()))
console.save_svg(str(ROOT / "docs" / "run.svg"), title="")
