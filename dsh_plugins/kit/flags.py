"""The flags that apps share."""

import math
from argparse import SUPPRESS, ArgumentParser, ArgumentTypeError, Namespace
from typing import cast

from dsh_hookspecs.agents import AgentOptions, Choices


def add_session_flags(parser: ArgumentParser) -> None:
    """Add `--continue` and `--session-id`, which `agent_options` reads."""
    group = parser.add_mutually_exclusive_group()
    help = "go on with the newest session of this folder"
    group.add_argument("-c", "--continue", dest="resume", action="store_true", help=help)
    group.add_argument("--session-id", metavar="ID", help="go on with that session")


def hide_agent_flags(parser: ArgumentParser, *, but: str = "") -> None:
    """Hide the agent's flags from the help of a command that loads its rows but runs no task."""
    for action in parser._actions:
        if action.dest not in ("help", "patch", but):
            action.help = SUPPRESS


def choices_of(args: Namespace) -> Choices:
    """Turn every flag into a choice, for the plugin that added the flag."""
    return cast("Choices", dict(vars(args)))


def agent_options(args: Namespace) -> AgentOptions:
    """Read the options of the first agent from a command line that has the session flags."""
    resume = args.resume or args.session_id is not None
    return AgentOptions(session_id=args.session_id, resume=resume, choices=choices_of(args))


def count(text: str) -> int:
    """Read a flag's value as a whole number above 0."""
    if not (number := amount(text)).is_integer():
        raise ArgumentTypeError(f"{text!r} is not a whole number")
    return int(number)


def amount(text: str) -> float:
    """Read a flag's value as a finite number above 0."""
    try:
        number = float(text)
    except ValueError:
        number = math.nan
    if not 0 < number < math.inf:
        raise ArgumentTypeError(f"{text!r} is not a number above 0")
    return number
