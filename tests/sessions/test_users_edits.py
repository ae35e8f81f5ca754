"""The agent's diff leaves out what the user wrote between two of its changes."""

import random

import pytest

from dsh_plugins.sessions.checkpoints.users_edits import with_users_edits


def lines(letters):
    return [f"{letter}\n" for letter in letters]


@pytest.mark.parametrize(
    ("baseline", "agents", "users", "expected"),
    [
        ("abc", "Abc", "Abcm", "abcm"),
        ("abc", "Abc", "Ab", "ab"),
        ("abc", "aBc", "amc", "amc"),
        ("abc", "aBc", "abc", "abc"),
        ("abc", "ac", "abc", "abc"),
        ("abc", "ac", "amc", "abmc"),
        ("abc", "aXYc", "aXmc", "abmc"),
        ("", "XY", "XmY", "m"),
        ("abc", "Abc", "", ""),
    ],
)
def test_the_users_edits_move_to_the_baseline(baseline, agents, users, expected):
    assert with_users_edits(lines(baseline), lines(agents), lines(users)) == lines(expected)


def test_every_line_of_the_user_stays_and_none_of_the_agent():
    chance = random.Random(1)

    def edited(text, author):
        slots = ([f"{author}{n}\n", line] for n, line in enumerate(text))
        return [line for slot in slots for line in slot if chance.random() < 0.6]

    for _ in range(300):
        agents = edited(baseline := lines("abcdefgh"), "agent")
        users = edited(agents, "user")
        result = with_users_edits(baseline, agents, users)
        assert [line for line in result if line not in baseline] == [
            line for line in users if line.startswith("user")
        ]
