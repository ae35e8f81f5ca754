"""`/goal`: sets, shows and changes a session's goal."""

import re

from dsh_hookspecs.orchestration import Goals
from dsh_plugins.kit import Agent, ToolError


def run_command(goals: Goals, agent: Agent, line: str) -> str:
    text, rounds, check = _without_flags(line)
    word, rest = [*text.split(maxsplit=1), "", ""][:2]
    match word.lower(), rest:
        case "", _ if not line.strip():
            pass
        case (("show" | "status"), ""):
            pass
        case (("stop" | "cancel" | "off"), ""):  # as an objective, each would start the rounds
            goals.update(agent, "pause")
        case "clear", "":
            goals.clear(agent)
        case (("pause" | "resume" | "complete") as action, ""):
            goals.update(agent, action, max_rounds=rounds, check=check)
        case "edit", _ if goals.get(agent) or not rest:
            goals.update(agent, "edit", objective=rest or None, max_rounds=rounds, check=check)
        case _:
            goals.create(agent, text, max_rounds=rounds, check=check or "")
    return _describe(goals, agent)


def _without_flags(line: str) -> tuple[str, int | None, str | None]:
    """Split off the flags. Shell rules do not fit: an objective is prose, and a check has flags."""
    text, *parts = re.split(r"(?:^|\s)--(rounds|check)(?:=|\s+|$)", line)
    flags: dict[str, str] = {}
    for name, value in zip(parts[::2], parts[1::2], strict=True):
        if name == "check" and name in flags:  # as in `--check ruff format --check .`
            value = f"{flags[name]} --check {value}"
        flags[name] = value.strip()
    rounds, check = flags.get("rounds"), flags.get("check")
    if rounds is not None and not re.fullmatch(r"[0-9]{1,9}", rounds):
        raise ToolError("--rounds takes a whole number, after the objective.", "INVALID_ARGS")
    if check and (quoted := re.fullmatch(r"'([^']*)'|\"([^\"]*)\"", check)):
        check = quoted[1] or quoted[2] or ""
    return text.strip(), None if rounds is None else int(rounds), check


def _describe(goals: Goals, agent: Agent) -> str:
    if (goal := goals.get(agent)) is None:
        return "There is no goal. Set one with /goal OBJECTIVE."
    lines = [f"Goal ({goal.phase}, round {goal.rounds} of {goal.max_rounds}): {goal.objective}"]
    lines += [f"Check: {goal.check}"] if goal.check else []
    lines += [f"Why: {goal.reason}"] if goal.reason else []
    if goal.phase != "complete" and not goals.armed(agent):
        lines.append("Nothing runs until /goal resume.")
    return "\n".join(lines)
