"""Libraries whose metadata declares a torch too old. A trial that imports one is a `skip`.

Only a lower bound refuses. A pin or a cap mostly records what was current when the library was released,
and would leave a bisect nothing to test.
"""

from collections import Counter
from collections.abc import Collection, Iterator

from packaging.specifiers import Specifier
from packaging.version import Version

from mpsrepro.builds.environment.interpreter import Interpreter
from mpsrepro.builds.environment.packages import Package
from mpsrepro.probe.boot import PACKAGE


def stand_ins(
    libraries: Collection[Package], python: Interpreter, torch: Package, users_torch: Package | None
) -> dict[str, str]:
    """Source to take the place of each module of a refusing library, by its name in `site-packages`."""
    owners = Counter(name for library in libraries for name in library.top_level)
    return {
        name: _stand_in(library, bound)
        for library in libraries
        for bound in _lower_bounds(library, python)
        # A user whose own torch is below the bound has overruled it.
        if not _meets(torch, bound) and (users_torch is None or _meets(users_torch, bound))
        for name in library.top_level
        if owners[name] == 1 and name.removesuffix(".py").isidentifier()
    }


def _stand_in(library: Package, bound: Specifier) -> str:
    reason = f"{library.name} {library.version} requires torch{bound}; --with can name an older version"
    return f"from {PACKAGE}.refusal import refuse\nrefuse({reason!a})\n"


def _lower_bounds(library: Package, python: Interpreter) -> Iterator[Specifier]:
    for requirement in library.needs(python):
        if requirement.name.lower() == "torch":
            yield from (bound for bound in requirement.specifier if bound.operator in (">=", ">"))


def _meets(torch: Package, bound: Specifier) -> bool:
    """The nightlies of a release count as that release."""
    return not torch.has_standard_version or bound.contains(Version(torch.version).base_version)
