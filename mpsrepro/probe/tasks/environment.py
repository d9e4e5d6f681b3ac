"""The build's own `collect_env`, with its packages listed even where there is no pip."""

from __future__ import annotations

import re
from importlib import metadata

from torch.utils import collect_env

from ..context import Context

RELEVANT = re.compile(r"torch|numpy|triton|optree|onnx|mkl|nvidia")


def main(context: Context) -> None:
    packages = "\n".join(_packages(set(context.payload["imports"])))
    collect_env.get_pip_packages = lambda *_, **__: ("pip3", packages)
    context.channel.send("environment", text=collect_env.get_pretty_env_info())


def _packages(imports: set[str]) -> list[str]:
    versions: dict[str, str] = {}
    for distribution in metadata.distributions():
        name = (distribution.metadata["Name"] or "").lower()
        provided = {name.replace("-", "_"), *(distribution.read_text("top_level.txt") or "").split()}
        if RELEVANT.search(name) or provided & imports:
            versions.setdefault(name, distribution.version)  # the first on the path is the one imported
    return [f"{name}=={version}" for name, version in sorted(versions.items())]
