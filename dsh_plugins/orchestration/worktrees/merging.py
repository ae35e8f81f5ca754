"""Merges a worktree into the user's checkout, or leaves the checkout as it was."""

from collections.abc import Mapping
from pathlib import Path

from dsh_hookspecs.errors import DshError
from dsh_hookspecs.worktrees import Worktree
from dsh_plugins.kit.user_git import UserGit
from dsh_plugins.orchestration.worktrees import own_files, submodules


async def merge(
    worktree: Worktree, message: str, run_hooks: bool | None, env: Mapping[str, str]
) -> list[str]:
    """Commit the changed files and merge. Return the submodules that have new commits."""
    own, main = UserGit(worktree.path, env), UserGit(worktree.repository, env)
    for git in (own, main):
        await git.choose_hooks(run_hooks)
    await _check_target(main, worktree)
    await _check_submodules(worktree, env)
    await _check_finished(own, worktree)
    await _commit_changes(own, message.strip() or worktree.branch)
    tip = await own.run("rev-parse", "HEAD")
    await _check_hooks_unchanged(main, tip, worktree)
    moved = await submodules.fetch_commits(worktree, env)
    await own_files.check_none_in_the_way(main, worktree, await _tried_merge(main, tip, worktree))
    options = ("--no-overwrite-ignore", "--no-autostash", "--no-squash", "--commit")
    async with own_files.unhidden(main):
        try:
            await main.run("merge", *options, f"--message=Merge {worktree.branch}", tip)
        except DshError:
            if await _is_merging(main):  # as after a hook has refused the commit
                await main.run("merge", "--abort")
            raise
    return moved


async def _is_merging(git: UserGit) -> bool:
    return (await git.attempt("rev-parse", "--quiet", "--verify", "MERGE_HEAD"))[0] == 0


async def _check_target(main: UserGit, worktree: Worktree) -> None:
    problem = f"{worktree.repository} is not on the branch that this work began from."
    if not worktree.target:
        raise DshError(f"{problem} Run `git merge {worktree.branch}` yourself.")
    if await main.branch() != worktree.target:
        raise DshError(f"{problem} Switch to {worktree.target}, or merge by hand.")
    if await _is_merging(main):
        raise DshError(f"a merge is under way in {worktree.repository}. Finish that first.")


async def _check_submodules(worktree: Worktree, env: Mapping[str, str]) -> None:
    """Refuse changes in a submodule. The agent may have made it, so no commit is made there."""
    for path in await submodules.paths(Path(worktree.path), env):
        if submodules.is_cloned(folder := Path(worktree.path, path)):
            git = UserGit(str(folder), env)
            await git.disable_filters()
            if any(not e.is_new_secret for e in await git.status("--ignore-submodules=dirty")):
                problem = f"the submodule {path} has changes that are not committed."
                raise DshError(f"{problem} Ask the agent to commit them, and try again.")


async def _check_finished(git: UserGit, worktree: Worktree) -> None:
    """Refuse while git has commits left to apply, since those would be missing from the merge."""
    folder = Path(worktree.path, await git.run("rev-parse", "--git-dir"))
    if any((folder / name).exists() for name in ("rebase-merge", "rebase-apply", "sequencer")):
        problem = "a rebase or a cherry-pick is under way in the worktree."
        raise DshError(f"{problem} Ask the agent to finish or abort it, and try again.")


async def _commit_changes(git: UserGit, message: str) -> None:
    entries = await git.status("--ignore-submodules=dirty")
    await git.unstage([entry for entry in entries if entry.is_new_secret and entry.code != "??"])
    changed = [entry for entry in entries if not entry.is_new_secret]
    if any("U" in code or code in ("AA", "DD") for code, _ in changed):
        raise DshError("the worktree has unresolved conflicts. Resolve those first.")
    if nested := [path for _, path in changed if path.endswith("/")]:
        problem = f"{nested[0]} is a git repository, so its files would not be merged."
        raise DshError(f"{problem} Remove its .git folder, or have git ignore it.")
    if changed:
        _, is_sparse, _ = await git.attempt("config", "--type=bool", "core.sparseCheckout")
        options = ["--sparse"] * is_sparse.startswith("true")  # an older git lacks the option
        await git.run("add", "--update", *options)
        await git.add([entry for entry in changed if entry.code == "??"], *options)
        await git.run("commit", f"--message={message}")


async def _check_hooks_unchanged(main: UserGit, tip: str, worktree: Worktree) -> None:
    """Refuse commits that change hooks. The sandbox guards those files, but not the commits."""
    hooks = await main.hooks_folder()
    hooks = hooks.parent if hooks.name == "_" else hooks  # husky's stubs run the files above
    options = ("--name-only", "--no-renames", "--ignore-submodules=none", "-z")
    for path in filter(None, (await main.run("diff", *options, f"HEAD...{tip}")).split("\0")):
        file = Path(worktree.repository, path).resolve()
        if file.is_relative_to(hooks) or hooks.is_relative_to(file):
            problem = f"this work changes {path}, which git would run as a hook."
            advice = f"Read that change, and then run `git merge {tip[:12]}` yourself."
            raise DshError(f"{problem} Nothing was merged. {advice}", "CHANGES_HOOKS")


async def _tried_merge(main: UserGit, tip: str, worktree: Worktree) -> str:
    """Try the merge without touching a file, and return the range whose diff is its change.

    An older git cannot try it, and exits with 129.
    """
    options = ("--write-tree", "--name-only", "--no-messages", "-z")
    code, found, _ = await main.attempt("merge-tree", *options, "HEAD", tip)
    if code == 1:
        files = ", ".join(filter(None, found.split("\0")[1:]))
        problem = f"{worktree.target} has changed the same lines, in {files}."
        advice = f"Ask the agent to merge {worktree.target} into its branch, and try again."
        raise DshError(f"{problem} Nothing was merged. {advice}", "MERGE_CONFLICT")
    return f"HEAD...{tip}" if code else "HEAD.." + found.partition("\0")[0]
