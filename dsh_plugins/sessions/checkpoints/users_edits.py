"""Works out what a file would hold with the user's edits alone, to compare the agent's with."""

from collections.abc import Sequence

from dsh_plugins.kit.diffs import opcodes

Lines = Sequence[str]


def with_users_edits(baseline: Lines, agents: Lines, users: Lines) -> list[str]:
    """Return `users` without the agent's changes.

    The agent turned `baseline` into `agents`, and the user then turned that into `users`. Every
    line that the user wrote is in the result, so no diff against it shows one as the agent's.
    """
    kept: set[int] = set()
    inserted: dict[int, Lines] = {}  # by the index in `agents` that they stand before
    for kind, start, end, new_start, new_end in opcodes(agents, users):
        if kind == "equal":
            kept.update(range(start, end))
        else:
            inserted[start] = users[new_start:new_end]
    result: list[str] = []
    for kind, old_start, old_end, start, end in opcodes(baseline, agents):
        replaced = baseline[old_start:old_end]
        if kind == "delete":
            put_back = set(inserted.get(start, ()))
            result += [line for line in replaced if line not in put_back]
        elif kind == "replace" and not kept.isdisjoint(range(start, end)):
            result += replaced  # had the user rewritten all of the new lines, theirs would stand
        for index in range(start, end):
            result += inserted.get(index, ())
            if kind == "equal" and index in kept:
                result.append(agents[index])
    result += inserted.get(len(agents), ())
    # A line that was the last one may now have others after it.
    return [line.removesuffix("\n") + "\n" for line in result[:-1]] + result[-1:]
