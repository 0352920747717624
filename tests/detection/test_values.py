from datetime import date

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cowitness.memory.detection import values_differ

SAME = """
12 March 2026 = 2026-03-12 = March 12th, 2026 = the twelfth of March 2026 = 12-Mar-2026
14:00 = 2pm = 2 p.m. = 2:00 PM = 14:00:00
15:00 CET = 14:00 UTC = 9am EST = 19:30 UTC+5:30
2026-03-12T14:00:00Z = 12 March 2026 at 2pm UTC = 2026-03-12T15:00:00+01:00
midnight = 12am = 00:00 = 24:00
1.5 km = 1,5 km = 1500 metres = 1,500 m = 150000cm
$1.2M = 1.2 million dollars = USD 1,200,000 = $1200k
90 minutes = 1.5 hours = 1 hour 30 minutes = 5400s = 1h30m = one and a half hours
half an hour = 30 min
two hundred and fifty = 250 = 250.0
1 GB = 1000 MB
25/03/2026 = 03/25/2026 = 2026-03-25
3/4/2026 = 03/04/2026
about $5k = roughly $5,000
100 °C = 212 °F = 100 degrees Celsius
-5 = \u22125
15% = 15 percent = fifteen per cent
$10 per month = $120 a year = $10/mo
60 requests per minute = 1 request per second
daily = every 24 hours = every day
Q2 2026 = the second quarter of 2026
v2.4.0 = 2.4.0 = version 2.4.0
Approved = approved = APPROVED = approved.
db-1 = DB-1 = db1
café = cafe\u0301
isn't ready = is not ready
"""
DIFFERENT = """
12 March / 19 March / 12 April
2026-03-12 / 2027-03-12
2am / 2pm / 2:01pm
14:00 UTC / 14:00 CET
5 / -5 / 5.01 / 50 / 5% / $5 / €5 / 5 kg
123456789012345678 / 123456789012345679
1 hour / 61 minutes
100 Mb / 100 MB
5 mW / 5 MW
1.10.0 / 1.1.0
007 / 7
yes / no
on / off
A / B
C / C++ / C#
✅ / ❌
Robert / Roberts
is ready / is not ready
Ada pays Ben / Ben pays Ada
before 3 May / after 3 May / 3 May
10.0.0.1 / 10.0.0.2
東京 / 大阪
production / product
3.10 / 3.1
03/04/2026 / 04/03/2026 / 2026-04-03 / 2026-03-04
about $100,000 / $100,000 / $109,000
more than 5 / at least 5 / at most 5 / 5 / 5000 / 5-10 / 10-20
9:00 / 9pm
March / 12 March / 12 March 2026
1 GB / 1 GiB
5 miles / 8 km
$10 / $10 per month
14:00 / 14:00 UTC
aB3xY / ab3xy
"""


@pytest.mark.parametrize("line", SAME.strip().splitlines())
def test_spellings_of_one_value_agree(line):
    spellings = line.split(" = ")
    assert [(a, b) for a in spellings for b in spellings if values_differ(a, b)] == []


@pytest.mark.parametrize("line", DIFFERENT.strip().splitlines())
def test_different_values_differ(line):
    values = line.split(" / ")
    assert [(a, b) for a in values for b in values if a != b and not values_differ(a, b)] == []


@given(st.dates(date(1901, 1, 1), date(2099, 12, 31)), st.integers(0, 400))
def test_dates_differ_exactly_when_the_days_do(day, later):
    other = day.fromordinal(day.toordinal() + later)
    assert values_differ(day.isoformat(), f"{other:%B} {other.day}, {other.year}") == (later > 0)
