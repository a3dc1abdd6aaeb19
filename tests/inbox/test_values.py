"""Times, merges, names and Markdown, without a browser."""

from datetime import UTC, datetime, time, timedelta, timezone
from zoneinfo import ZoneInfo

import pytest
from langchain_core.messages import AIMessage, HumanMessage

from redraft.checkpoint.memory import InMemorySaver
from redraft.errors import InvalidEditError
from redraft.review.origins import holds
from redraft.server.inbox import times, words
from redraft.server.inbox.markdown import markdown
from redraft.server.inbox.merging import Merge
from tests.inbox.app import typed_graphs

PARIS = ZoneInfo("Europe/Paris")
WINTER = datetime(2027, 1, 15, 9, 30, tzinfo=PARIS)


@pytest.mark.parametrize(
    ("before", "text", "expected"),
    [
        (None, "20270116", datetime(2027, 1, 16)),
        (WINTER, "20270116", datetime(2027, 1, 16, tzinfo=PARIS)),
        (WINTER, "2027-07-01 9:00", datetime(2027, 7, 1, 9, tzinfo=PARIS)),
        (WINTER, "2027-01-15T11:30+01:00", WINTER.replace(hour=11)),
        (WINTER, "2027-01-15 09:30+05:00", WINTER.replace(tzinfo=timezone(timedelta(hours=5)))),
        (WINTER, "2027-01-15 09:30 Asia/Tokyo", WINTER.replace(tzinfo=ZoneInfo("Asia/Tokyo"))),
        (WINTER, "2027-10-31 02:30+01:00", datetime(2027, 10, 31, 2, 30, fold=1, tzinfo=PARIS)),
        (time(9, tzinfo=UTC), "10:15", time(10, 15, tzinfo=UTC)),
    ],
)
def test_a_time_keeps_its_zone_unless_another_is_typed(before, text, expected):
    value = times.parsed(times.format_of(expected), text, before)
    assert repr(value) == repr(expected)
    assert repr(times.parsed(times.format_of(value), times.written(value), value)) == repr(value)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1800000000", "Enter a date and time"),
        ("2027-03-28 02:30", "skip that time"),
        ("2027-01-15 09:30 Mars/Olympus", "no time zone"),
        ("2027-01-15 09:30 Europe", "no time zone"),
    ],
)
def test_a_time_that_does_not_exist_is_refused(text, message):
    with pytest.raises(ValueError, match=message):
        times.parsed("date-time", text, WINTER)


@pytest.mark.parametrize(
    "values", [{"leaves": "20270116"}, {"voyage": {"stops": [{"port": "a", "day": "0"}]}}]
)
def test_an_edit_from_code_takes_no_digits_for_a_unix_time(values):
    graph = typed_graphs.booking.copy({"checkpointer": InMemorySaver()})
    graph.invoke({"subject": "Trip"}, config := {"configurable": {"thread_id": "t"}})
    with pytest.raises(InvalidEditError, match="Write a date like"):
        graph.edit_state(config, values, by="ana")


A, B = HumanMessage("Hello", id="a"), AIMessage("Hello", id="b")
LONG = "The ferry leaves at nine"


@pytest.mark.parametrize(
    ("base", "mine", "theirs", "merged", "contested"),
    [
        ({"a": 1, "b": 1}, {"a": 2, "b": 1}, {"a": 1}, {"a": 2}, []),
        ({"a": {"b": 1}}, {"a": {"b": 2}}, {"a": {"b": 3}}, {"a": {"b": 2}}, ["F → A → B"]),
        ({"a": 1}, {}, {"a": 2}, {}, ["F → A"]),
        ([1, 1, 1], [9, 1, 1], [1, 1, 7], [9, 1, 7], []),
        (["a", "b"], ["a", "b", "mine"], ["b", "theirs"], ["b", "theirs", "mine"], []),
        (["x", LONG], [LONG + "!"], ["x", LONG, "y"], [LONG + "!", "y"], []),
        (["x", LONG], ["x", LONG + "!"], ["x"], ["x", LONG + "!"], ["F → item 2"]),
        (None, ["mine"], ["theirs"], ["theirs", "mine"], []),
        ({1, 2}, {2, 3}, {1, 2, 4}, {2, 3, 4}, []),
        ([A, B], [A, AIMessage("Bye", id="b")], [B], [AIMessage("Bye", id="b")], []),
    ],
)
def test_changes_merge_and_only_those_to_one_place_are_contested(base, mine, theirs, merged, contested):
    merge = Merge()
    assert (merge.of(base, mine, theirs, "F"), merge.contested) == (merged, contested)


@pytest.mark.parametrize(
    ("value", "text", "is_found"),
    [
        ({"total": 1250.5}, "1,250.50", True),
        ("It is 1,250.00 euros.", "1250 euros", True),
        ("I paid **120**\neuros.", "paid 120 euros", True),
        ("ferry,7,120,5", "120", True),
        ("It seats 120.", "120", True),
        ("Order 1200, of 3120 or 0.120 or 120.5", "120", False),
        ("anything", "*", False),
    ],
)
def test_a_selected_text_is_traced_as_it_reads(value, text, is_found):
    assert holds(value, text) is is_found
    assert holds(value, text, as_written=True) is (is_found and text in str(value))


def test_names_in_code_become_words_and_other_text_stays():
    labels = {
        "gift_wrap": "Gift wrap",
        "HumanInTheLoop": "Human in the loop",
        "PIIMiddleware[email].before_model": "PII: before model",
        "getURLs": "Get URLs",
        "McDonald": "McDonald",
        "notes/my_plan.md": "Notes/my_plan.md",
    }
    assert {name: words.label(name) for name in labels} == labels


@pytest.mark.parametrize(
    "text",
    [
        "<img src=x onerror=alert(1)> <script>alert(1)</script>",
        "![chart](https://example.com/track.png) ![](data:image/png;base64,AA)",
        "[a](javascript:alert(1)) [b](JaVa&#115;cript:x) [c](data:text/html,x) <vbscript:x>",
        "[d](/threads) [e](//example.com) [f](file:///etc/hosts)",
    ],
)
def test_markdown_makes_no_markup_image_or_unsafe_link(text):
    assert not any(tag in markdown(text) for tag in ("<img", "<script", "<a "))


def test_markdown_shows_a_link_a_table_and_an_unused_reference():
    html = markdown(
        '[Go](https://example.com/?a="b")\n\n| n |\n|--:|\n| 1 |\n\n[note]: https://example.com/x'
    )
    assert 'href="https://example.com/?a=%22b%22"' in html and 'rel="noopener noreferrer nofollow"' in html
    assert '<td class="right">1</td>' in html and "[note]: https://example.com/x" in html
