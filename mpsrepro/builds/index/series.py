"""A series is the nightlies that are named after one coming release: `2.2.0` for `2.2.0.dev20231005`."""

from datetime import date, timedelta

from packaging.version import Version

# A day near the middle of each series. These only say where to start looking, so they need not be exact.
_MIDDLES = {
    "1.12.0": date(2022, 4, 1),
    "1.13.0": date(2022, 8, 1),
    "1.14.0": date(2022, 11, 5),
    "2.0.0": date(2023, 1, 20),
    "2.1.0": date(2023, 6, 1),
    "2.2.0": date(2023, 10, 20),
    "2.3.0": date(2024, 1, 25),
    "2.4.0": date(2024, 5, 1),
    "2.5.0": date(2024, 7, 25),
    "2.6.0": date(2024, 11, 1),
    "2.7.0": date(2025, 2, 5),
    "2.8.0": date(2025, 5, 1),
    "2.9.0": date(2025, 8, 1),
    "2.10.0": date(2025, 10, 25),
    "2.11.0": date(2026, 1, 15),
}
_CADENCE = timedelta(days=60)


def previous_series(series: str) -> str:
    """The series before this one. 1.14 was renamed 2.0 before its release, so it does not count."""
    major, minor = Version(series).release[:2]
    return f"{major}.{minor - 1}.0" if minor else f"{major - 1}.13.0"


def names_of(series: str) -> list[str]:
    return ["1.14.0", "2.0.0"] if series == "2.0.0" else [series]


def middle_of(series: str) -> date | None:
    major, minor = Version(series).release[:2]
    if major == 2 and minor > 11:
        return _MIDDLES["2.11.0"] + (minor - 11) * _CADENCE
    return _MIDDLES.get(series)


def series_around(day: date) -> list[str]:
    """The three series that a nightly of this day most likely belongs to, the likeliest first."""
    middles = _MIDDLES | {f"2.{minor}.0": middle_of(f"2.{minor}.0") or day for minor in range(12, 100)}
    return sorted(middles, key=lambda series: abs(middles[series] - day))[:3]
