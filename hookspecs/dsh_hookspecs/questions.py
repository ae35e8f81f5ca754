"""Questions that a model puts to its user, and the answers."""

from typing import NamedTuple


class Option(NamedTuple):
    """One answer that the user can pick."""

    label: str
    description: str = ""


class Question(NamedTuple):
    """One question for the user. `header` is a short title for it."""

    id: str
    question: str
    header: str = ""
    options: tuple[Option, ...] = ()
    """With or without options, the user may answer in their own words."""
    multi_select: bool = False


class UserAnswer(NamedTuple):
    """The user's answer to one question. `custom` holds what they typed themselves."""

    id: str
    """The id of the question."""
    selected: tuple[str, ...] = ()
    """The labels of the options that the user picked."""
    custom: str = ""
