"""Find nightlies that the index no longer lists, by guessing their URLs.

The index shows the newest 60 versions, and older files stay on its host for a time.
"""

import platform
import sys
from collections.abc import Iterable, Iterator
from datetime import date, timedelta
from itertools import zip_longest
from urllib.parse import quote

from packaging.version import Version

from mpsrepro.builds.index import nightlies_index
from mpsrepro.builds.interpreter import inspect, users_python
from mpsrepro.builds.series import middle_of, previous_series, series_around
from mpsrepro.builds.wheels import Wheel
from mpsrepro.data.build import Sources

FIRST_NIGHTLY_WITH_MPS = date(2022, 5, 18)
LONGEST_GAP = 21
"""After this many days with no nightly, a series is taken to have ended."""
LONGEST_SERIES = 200
_ONE_DAY = timedelta(days=1)
# The one Python that has wheels for the most series: all from 1.11 to 2.14.
_LONGEST_SUPPORTED = "cp310"


class Delisted:
    def __init__(self, sources: Sources) -> None:
        self._index = nightlies_index(sources)
        self.listed = sorted((wheel for wheel in self._index.wheels() if wheel.day), key=_day)
        oldest = self.listed[0] if self.listed else None
        self._listed_from = _day(oldest) if oldest else date.today() + _ONE_DAY
        self._folder = oldest.url.rpartition("/")[0] if oldest else self._index.url
        self._endings = _endings(self.listed, inspect(users_python(sources)).abi, sources.channel)

    def on(self, days: Iterable[date], series: str | None = None) -> list[Wheel]:
        """One wheel for each of these days that has one. Only misses go on to less likely names."""
        guesses = {
            day: self._guesses(day, [series] if series else self._likely_series(day))
            for day in days
            if FIRST_NIGHTLY_WITH_MPS <= day < self._listed_from
        }
        found: dict[date, Wheel] = {}
        for attempt in zip_longest(*guesses.values()):
            wanted = [wheel for wheel in attempt if wheel and _day(wheel) not in found]
            found |= {_day(wheel): wheel for wheel in self._index.existing(wanted)}
        return sorted(found.values(), key=_day)

    def variants(self, version: Version) -> list[Wheel]:
        """All the wheels that can be found of one nightly, for a choice of Python."""
        day = date.fromisoformat(str(version.dev))
        return self._index.existing(self._guesses(day, [version.base_version]))

    def whole(self, series: str) -> list[Wheel]:
        """The delisted part of a series: find one of its days, then go outwards to both its ends."""
        listed = [wheel for wheel in self.listed if wheel.version.base_version == series]
        found = [] if listed else self._some_of(series)
        known = listed or found
        if known:
            found += self._outwards(_day(known[0]), -_ONE_DAY, series)
            found += self._outwards(_day(known[-1]), _ONE_DAY, series)
        return sorted(found, key=_day)

    def _some_of(self, series: str) -> list[Wheel]:
        if self.listed and Version(series) > self.listed[0].version:
            return []
        for start in self._starting_points(series):
            if found := self.on(_days(start, -_ONE_DAY, LONGEST_GAP), series):
                return found
        return []

    def _starting_points(self, series: str) -> Iterator[date]:
        """Where the calendar puts it; then back from the listing, for an index with a calendar of its own."""
        if middle := middle_of(series):
            yield from (middle + timedelta(days=LONGEST_GAP * step) for step in (0, 1, -1, 2, 3))
        for back in range(1, 2 * LONGEST_SERIES, LONGEST_GAP):
            yield self._listed_from - timedelta(days=back)

    def _outwards(self, edge: date, step: timedelta, series: str) -> list[Wheel]:
        found: list[Wheel] = []
        while more := self.on(_days(edge + step, step, LONGEST_GAP), series):
            found += more
            edge = _day(more[-1] if step.days > 0 else more[0])
        return found

    def _likely_series(self, day: date) -> list[str]:
        if not self.listed:
            return series_around(day)
        newest = self.listed[0].version.base_version
        recent = [newest, previous_series(newest), previous_series(previous_series(newest))]
        by_calendar = [series for series in series_around(day) if Version(series) <= Version(newest)]
        is_recent = (self._listed_from - day).days < LONGEST_SERIES / 2
        return list(dict.fromkeys(recent + by_calendar if is_recent else by_calendar + recent))

    def _guesses(self, day: date, series: list[str]) -> list[Wheel]:
        names = [f"torch-{name}.dev{day:%Y%m%d}{ending}" for ending in self._endings for name in series]
        # The host refuses a literal "+".
        return [Wheel(filename=name, url=f"{self._folder}/{quote(name)}") for name in names]


def _endings(listed: list[Wheel], abi: str, channel: str | None) -> list[str]:
    """What may follow the date in a wheel's name: first as it is now, then as it has been."""
    now = [wheel for wheel in listed if wheel.day == listed[0].day]
    like = [wheel for wheel in now if wheel.runs_on(abi)] or now[:1]
    endings = [wheel.filename.partition(f".dev{wheel.version.dev}")[2] for wheel in like]
    if sys.platform == "darwin":
        local = ""
    else:
        local = endings[0].partition("-")[0] if endings else f"+{channel or 'cpu'}"
    for python in (abi, _LONGEST_SUPPORTED):
        interpreter = python.removesuffix("t")
        endings += [f"{local}-{interpreter}-{tags}.whl" for tags in _past_tags(python)]
    return list(dict.fromkeys(endings))


def _past_tags(abi: str) -> list[str]:
    machine = platform.machine()
    if sys.platform != "darwin":
        return [f"{abi}-manylinux_2_28_{machine}", f"{abi}-linux_{machine}"]
    if machine == "arm64":
        return [f"{abi}-macosx_14_0_arm64", f"{abi}-macosx_11_0_arm64", "none-macosx_11_0_arm64"]
    return ["none-macosx_10_9_x86_64"]


def _days(start: date, step: timedelta, count: int) -> list[date]:
    return [start + step * number for number in range(count)]


def _day(wheel: Wheel) -> date:
    assert wheel.day is not None
    return wheel.day
