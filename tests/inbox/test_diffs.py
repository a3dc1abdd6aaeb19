from hypothesis import given, settings
from hypothesis import strategies as st

from redraft.server.inbox.diffs import changes, diff

TEXTS = st.lists(st.sampled_from(["a", "bb", " ", ".", "\n", "1", ",", "é", "船"]), max_size=30).map("".join)


def marked(before, after):
    return [tuple(piece) for piece in diff(before, after) if piece.kind in ("removed", "added")]


@settings(max_examples=150, derandomize=True, deadline=None)
@given(TEXTS, TEXTS)
def test_a_diff_holds_both_texts(before, after):
    pieces = diff(before, after)
    assert "".join(text for kind, text in pieces if kind != "added") == before
    assert "".join(text for kind, text in pieces if kind != "removed") == after


def test_neighbouring_words_change_as_one_phrase():
    assert marked("It is very old now", "It is quite new now") == [
        ("removed", "very old"),
        ("added", "quite new"),
    ]


def test_an_amount_or_a_date_changes_as_a_whole():
    changed = marked("Pay 1,250.50 or 3.5 on 2027-01-16.", "Pay 1,200.00 or 3.25 on 2027-02-01.")
    assert [text for _, text in changed] == [
        "1,250.50",
        "1,200.00",
        "3.5",
        "3.25",
        "2027-01-16",
        "2027-02-01",
    ]


def test_changes_far_apart_in_a_long_text_are_found_and_the_rest_is_left_out():
    filler = "".join(f"Sentence {n} stays. " for n in range(50_000))
    before, after = f"Take 120. {filler}Pay 3.", f"Take 180. {filler}Pay 4."
    assert [text for _, text in marked(before, after)] == ["120", "180", "3", "4"]
    assert sum(len(piece.text) for piece in diff(before, after)) < 500


def test_values_that_read_alike_still_show_a_change():
    assert [change.name for change in changes({"a": (1, "1"), "b": ([1], [1])})] == ["a"]
