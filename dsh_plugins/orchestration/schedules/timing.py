"""Works out when a schedule is next due. Times are seconds since the epoch."""

import os
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime, tzinfo
from itertools import islice, pairwise
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from dsh_hookspecs.events import ScheduleData
from dsh_hookspecs.schedules import Timing
from dsh_plugins.kit import ToolError

_MAX_SECONDS = 10 * 366 * 24 * 3600
_GAPS_CHECKED = 100
_RENAMED_ZONES = {
    "Africa/Asmera": "Africa/Nairobi",
    "America/Buenos_Aires": "America/Argentina/Buenos_Aires",
    "America/Catamarca": "America/Argentina/Catamarca",
    "America/Coral_Harbour": "America/Panama",
    "America/Cordoba": "America/Argentina/Cordoba",
    "America/Godthab": "America/Nuuk",
    "America/Indianapolis": "America/Indiana/Indianapolis",
    "America/Jujuy": "America/Argentina/Jujuy",
    "America/Louisville": "America/Kentucky/Louisville",
    "America/Mendoza": "America/Argentina/Mendoza",
    "Asia/Calcutta": "Asia/Kolkata",
    "Asia/Katmandu": "Asia/Kathmandu",
    "Asia/Rangoon": "Asia/Yangon",
    "Asia/Saigon": "Asia/Ho_Chi_Minh",
    "Atlantic/Faeroe": "Atlantic/Faroe",
    "Europe/Kiev": "Europe/Kyiv",
    "Pacific/Enderbury": "Pacific/Kanton",
    "Pacific/Ponape": "Pacific/Guadalcanal",
    "Pacific/Truk": "Pacific/Port_Moresby",
}
"""Chromium reports these old names, which newer Debian and Ubuntu no longer install."""


def local_zone(env: Mapping[str, str]) -> str:
    """Return the name of this computer's time zone."""
    named = env.get("TZ", "").removeprefix(":") or os.path.realpath("/etc/localtime")
    try:
        return str(zone(named.rpartition("zoneinfo/")[2]))
    except ToolError:
        return "UTC"


def zone(name: str) -> tzinfo:
    try:
        return UTC if name == "UTC" else ZoneInfo(_RENAMED_ZONES.get(name, name))
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise _invalid(f"{name!r} is not a time zone. Use a name such as Europe/Paris.") from None


def spelled(time: float, zone_name: str) -> str:
    return datetime.fromtimestamp(time, zone(zone_name)).isoformat(timespec="seconds")


def first_due(timing: Timing, zone_name: str, now: float, min_interval: int) -> int:
    """Check a new schedule's timing, and return when it first runs."""
    zone(zone_name)
    if sum(value is not None for value in timing[:4]) != 1:
        raise _invalid("give exactly one of after_seconds, at, every_seconds and cron.")
    too_often = _invalid(f"a schedule may run at most once in {min_interval} seconds.")
    if timing.cron is not None:
        times = list(islice(_occurrences(timing.cron, zone_name, now), _GAPS_CHECKED))
        if not times:
            raise _invalid(f"the cron line {timing.cron!r} matches no date.")
        if any(later - earlier < min_interval for earlier, later in pairwise(times)):
            raise too_often
        return times[0]
    if timing.every_seconds is not None and timing.every_seconds < min_interval:
        raise too_often
    delay = timing.after_seconds or timing.every_seconds or 0
    wait = delay if timing.at is None else _moment(timing.at, zone_name) - now
    if not 0 < wait <= _MAX_SECONDS:
        problem = "the time must be in the next ten years."
        raise _invalid(f"{problem} It is now {spelled(now, zone_name)}.")
    return round(now + wait)


def next_due(schedule: ScheduleData, now: float) -> int | None:
    """Return the first occurrence after `now`, so that all the missed ones count as one."""
    if cron := schedule["cron"]:
        return next(_occurrences(cron, schedule["timeZone"], now), None)
    if every := schedule["everySeconds"]:
        return schedule["due"] + (int(now - schedule["due"]) // every + 1) * every
    return None


def _moment(text: str, zone_name: str) -> float:
    try:
        moment = datetime.fromisoformat(text.strip())
        return moment.replace(tzinfo=moment.tzinfo or zone(zone_name)).timestamp()
    except (ValueError, OverflowError):
        raise _invalid(f"{text!r} is not a date and time such as 2030-01-31T09:00.") from None


def _occurrences(line: str, zone_name: str, after: float) -> Iterator[int]:
    from cronsim import CronSim, CronSimError

    try:
        times = CronSim(line, datetime.fromtimestamp(after, zone(zone_name)))
    except CronSimError as error:
        advice = "It takes minute, hour, day, month and weekday, as in `0 9 * * 1-5`."
        raise _invalid(f"{line!r} is not a cron line: {error}. {advice}") from None
    # In the hour that repeats when the clocks go back, a later time of day may be in the past.
    return (due for time in times if (due := int(time.timestamp())) > after)


def _invalid(problem: str) -> ToolError:
    return ToolError(problem, "INVALID_ARGS")
