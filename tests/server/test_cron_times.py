"""When a schedule is due, also on the two nights on which the clock changes."""

from datetime import UTC, datetime, timedelta
from random import Random
from zoneinfo import ZoneInfo

import pytest
from cronsim import CronSim, CronSimError

from redraft.server.cron_times import next_time

NEW_YORK = ZoneInfo("America/New_York")
AUTUMN, SPRING = datetime(2026, 11, 1, 4, tzinfo=UTC), datetime(2026, 3, 8, 5, tzinfo=UTC)
"""The midnights in New York before 01:00 comes twice, and before 02:00 is left out."""
FRIDAY = datetime(2026, 1, 2, 12, tzinfo=UTC)


def times(schedule, after, count, zone=UTC, form="%a %d %H:%M"):
    found = []
    for _ in range(count):
        after = next_time(schedule, zone, after)
        found.append(after.astimezone(zone).strftime(form))
    return found


@pytest.mark.parametrize("seconds", ["", "0 "], ids=["five fields", "six fields"])
@pytest.mark.parametrize(
    ("schedule", "after", "expected"),
    [
        ("30 1 * * *", AUTUMN, ["01 01:30 EDT", "02 01:30 EST"]),
        ("30 1 * * *", AUTUMN + timedelta(hours=2, minutes=10), ["02 01:30 EST", "03 01:30 EST"]),
        ("15,45 1 * * *", AUTUMN, ["01 01:15 EDT", "01 01:45 EDT", "02 01:15 EST"]),
        ("30 * * * *", AUTUMN, ["01 00:30 EDT", "01 01:30 EDT", "01 01:30 EST", "01 02:30 EST"]),
        ("30 2 * * *", SPRING, ["08 03:00 EDT", "09 02:30 EDT"]),
        ("0,30 2,3 * * *", SPRING, ["08 03:00 EDT", "08 03:30 EDT", "09 02:00 EDT"]),
        ("30 * * * *", SPRING, ["08 00:30 EST", "08 01:30 EST", "08 03:30 EDT"]),
    ],
)
def test_a_time_of_day_comes_once_on_a_night_when_the_clock_changes(seconds, schedule, after, expected):
    assert times(seconds + schedule, after, len(expected), NEW_YORK, "%d %H:%M %Z") == expected


@pytest.mark.parametrize(
    ("zone", "change"),
    [
        ("America/New_York", AUTUMN + timedelta(hours=2)),
        ("America/New_York", SPRING + timedelta(hours=2)),
        ("Australia/Lord_Howe", datetime(2026, 4, 4, 15, tzinfo=UTC)),  # By half an hour.
        ("America/Santiago", datetime(2026, 4, 5, 3, tzinfo=UTC)),  # At midnight.
        ("America/Santiago", datetime(2026, 9, 6, 4, tzinfo=UTC)),
    ],
)
def test_the_next_time_is_always_ahead_and_within_a_day(zone, change):
    for schedule in ("30 1 * * *", "45 1 * * *", "@daily", "30 23 * * *", "*/20 * * * *", "5 0 22-2 * * *"):
        for minutes in range(-120, 120, 7):
            now = change + timedelta(minutes=minutes, microseconds=1)
            assert now < next_time(schedule, ZoneInfo(zone), now) <= now + timedelta(hours=25)


@pytest.mark.parametrize(
    ("schedule", "expected"),
    [
        ("@hourly", ["Fri 02 13:00", "Fri 02 14:00"]),
        (" @Daily ", ["Sat 03 00:00", "Sun 04 00:00"]),
        ("@weekly", ["Sun 04 00:00", "Sun 11 00:00"]),
        ("@monthly", ["Sun 01 00:00", "Sun 01 00:00", "Wed 01 00:00"]),
        ("@yearly", ["Fri 01 00:00", "Sat 01 00:00"]),
        ("0 9 * * sat-sun", ["Sat 03 09:00", "Sun 04 09:00", "Sat 10 09:00"]),
        ("0 9 * * 6-1", ["Sat 03 09:00", "Sun 04 09:00", "Mon 05 09:00", "Sat 10 09:00"]),
        ("0 9 * * 7-1", ["Sun 04 09:00", "Mon 05 09:00", "Sun 11 09:00"]),
        ("0 9 * * FRI-TUE/2", ["Sun 04 09:00", "Tue 06 09:00", "Fri 09 09:00"]),
        ("0 23-1 * * *", ["Fri 02 23:00", "Sat 03 00:00", "Sat 03 01:00", "Sat 03 23:00"]),
        ("0 15,21-3/3 * * *", ["Fri 02 15:00", "Fri 02 21:00", "Sat 03 00:00", "Sat 03 03:00"]),
        ("0 0 31-1 * *", ["Sat 31 00:00", "Sun 01 00:00", "Sun 01 00:00", "Tue 31 00:00"]),
        ("0 0 5 DEC-JAN *", ["Mon 05 00:00", "Sat 05 00:00", "Tue 05 00:00"]),
        ("0 9 ? * MON", ["Mon 05 09:00", "Mon 12 09:00"]),
        ("0 0 9 15 * ?", ["Thu 15 09:00", "Sun 15 09:00"]),
    ],
)
def test_nicknames_wrapping_ranges_and_question_marks(schedule, expected):
    assert times(schedule, FRIDAY, len(expected)) == expected


@pytest.mark.parametrize(
    "schedule", ["", "@reboot", "? * * * *", "0 24-2 * * *", "0 22-2/0 * * *", "0 0 * * 8-1", "0 0 ?,1 * *"]
)
def test_anything_else_is_refused(schedule):
    with pytest.raises(CronSimError):
        next_time(schedule, UTC, FRIDAY)


def test_what_cronsim_takes_keeps_its_meaning():
    choices = [
        ["", "0 ", "*/15 ", "7,50 ", "* "],
        ["* ", "0 ", "5-20/4 ", "10/25 "],
        ["* ", "9 ", "8-17 ", "*/5 "],
        ["* ", "1,15 ", "*/2 ", "L ", "LW "],
        ["* ", "jan-jun ", "*/3 "],
        ["*", "1-5", "5-7", "0-7/2", "MON#2", "5L", "sun"],
    ]
    random, tokyo = Random(0), ZoneInfo("Asia/Tokyo")
    for _ in range(300):
        schedule = "".join(map(random.choice, choices))
        now = FRIDAY + timedelta(seconds=random.uniform(0, 3e7))
        assert next_time(schedule, tokyo, now) == next(CronSim(schedule, now.astimezone(tokyo))), schedule
