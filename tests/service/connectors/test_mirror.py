from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from service.catalog.voting import Ballot, standing
from service.connectors.base import ToolAnswer, origin
from service.connectors.mirror import differences, latest

NAMES = SimpleNamespace(label=lambda stored: stored)
answers = st.builds(
    ToolAnswer, st.sampled_from("abc"), st.sampled_from(["x", "y", None]), st.integers(0, 5).map(float)
)


def last_ballots(history):
    return {ballot.annotator: ballot for ballot in sorted(history, key=lambda ballot: ballot.at)}


@settings(derandomize=True, deadline=None)
@given(st.lists(st.lists(answers, max_size=4), max_size=6))
def test_votes_follow_any_history_of_answers_even_when_its_clock_goes_back(states):
    history = []
    for state in states:
        wanted = latest(state)
        cast = list(differences("item", wanted, last_ballots(history), NAMES))
        history += [
            Ballot(vote.annotator, vote.kind, vote.label, vote.at, vote.ground_truth) for vote in cast
        ]
        assert {one.annotator: one.label for one in standing(history)} == {
            user: one.label for user, one in wanted.items()
        }
        assert not list(differences("item", wanted, last_ballots(history), NAMES))


def test_skipping_a_review_keeps_the_earlier_label():
    assert {one.label for one in latest([ToolAnswer("a", "x", 1), ToolAnswer("a", None, 2)]).values()} == {
        "x",
        None,
    }
    assert [one.label for one in latest([ToolAnswer("a", None, 1), ToolAnswer("a", "x", 2)]).values()] == [
        "x"
    ]


@pytest.mark.parametrize(
    ("url", "same"),
    [
        ("https://TOOL.example:443/data/1.png", True),
        ("http://tool.example/1.png", False),
        ("https://tool.example:8443/1.png", False),
        ("https://tool.example.other.example/1.png", False),
        ("https://tool.example@other.example/1.png", False),
        ("https://other.example\\@tool.example/1.png", False),
        ("https://tool.example:port/1.png", False),
    ],
)
def test_only_the_same_scheme_host_and_port_are_the_tools_origin(url, same):
    assert (origin(url) == origin("https://tool.example/studio")) == same
