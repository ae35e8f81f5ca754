"""`/worktree`: lists the worktrees of a repository, and merges or discards one."""

from dsh_core.wording import nearest
from dsh_hookspecs import events
from dsh_hookspecs.errors import ConfigError, DshError
from dsh_hookspecs.sessions import Sessions
from dsh_hookspecs.worktrees import Unmerged, Worktree
from dsh_plugins.kit import Agent
from dsh_plugins.orchestration.worktrees.checkouts import Checkouts

_USAGE = "usage: /worktree [merge [NAME] [--hooks | --no-hooks] | discard [NAME] [--force]]."
_LISTED = 20
_SUBJECT_CHARS = 72


async def run(checkouts: Checkouts, agent: Agent, line: str) -> str:
    flags = {"--force", "--hooks", "--no-hooks"}.intersection(line.split())
    words = [word for word in line.split() if word not in flags]
    folder = agent.session.info.cwd
    known = {worktree.name: worktree for worktree in checkouts.near(folder)}
    if not words:
        found = [
            f"{w.name}  {w.path}\n{_listed(await checkouts.unmerged(w))}" for w in known.values()
        ]
        return "\n".join(found) or "This repository has none. Start a session with --worktree."
    if words[0] not in ("merge", "discard") or len(words) > 2:
        raise ConfigError(_USAGE)
    own = checkouts.of(folder)
    if (name := words[1] if words[1:] else own and own.name) is None:
        raise ConfigError("this session has no worktree. Name one that /worktree lists.")
    if name not in known:
        raise ConfigError(f"there is no worktree {name!r}.{nearest(name, known)}")
    worktree = known[name]
    if words[0] == "merge":
        run_hooks = False if "--no-hooks" in flags else True if "--hooks" in flags else None
        try:
            await checkouts.merge(worktree, _subject(checkouts, agent, worktree), run_hooks)
        except DshError as error:
            if error.code == "CHOOSE_HOOKS":
                raise ConfigError(f"{error} Add --hooks or --no-hooks.") from error
            raise
        return f"Merged into {worktree.target}. To remove the worktree: /worktree discard {name}"
    unmerged = await checkouts.unmerged(worktree)
    if any(unmerged) and "--force" not in flags:
        advice = f"To delete it anyway: /worktree discard {name} --force"
        raise ConfigError(f"this work exists only in the worktree:\n{_listed(unmerged)}\n{advice}")
    await checkouts.remove(worktree, unmerged)
    return f"Removed the worktree {name} and its branch."


def _listed(unmerged: Unmerged) -> str:
    kinds = zip(("commit", "changed", "ignored"), unmerged, strict=True)
    lines = [f"  {kind}: {entry}" for kind, entries in kinds for entry in entries]
    more = [f"  and {len(lines) - _LISTED} more"] if len(lines) > _LISTED else []
    return "\n".join(lines[:_LISTED] + more) or "  nothing to merge"


def _subject(checkouts: Checkouts, agent: Agent, worktree: Worktree) -> str:
    """Make a commit's subject from the user's first message in the worktree."""
    sessions = agent.ctx.require(Sessions)
    inside = (info for info in sessions.list() if checkouts.of(info.cwd) == worktree)
    said = (event.read(events.UserMessage) for info in inside for event in sessions.read(info))
    task = next((each.message.text for each in said if each and each.message.source == "user"), "")
    return task.strip().partition("\n")[0][:_SUBJECT_CHARS]
