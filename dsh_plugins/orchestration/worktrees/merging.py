"""Merges a worktree into the user's checkout, or leaves the checkout as it was."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import trio

from dsh_core.secrets import is_secret_file
from dsh_hookspecs.errors import DshError
from dsh_hookspecs.worktrees import Worktree
from dsh_plugins.kit.user_git import Status, UserGit
from dsh_plugins.orchestration.worktrees import local_files, own_files, submodules


async def merge(
    worktree: Worktree, message: str, run_hooks: bool | None, env: Mapping[str, str]
) -> list[str]:
    """Commit the changed files and merge. Return the submodules that have new commits."""
    # If dsh is killed, git finishes a merge only if it prints nothing, not even its progress.
    env = {**env, "GIT_PROGRESS_DELAY": "86400"}
    own, main = UserGit(worktree.path, env), UserGit(worktree.repository, env)
    for git in (own, main):
        await git.choose_hooks(run_hooks)
    await _check_target(main, worktree)
    await _check_submodules(worktree, env)
    await _check_finished(own, worktree)
    await _commit_changes(own, main, worktree, message.strip() or worktree.branch)
    tip = await own.run("rev-parse", "HEAD")
    await _check_hooks_unchanged(main, tip, worktree)
    await own_files.check_none_staged(main, tip, worktree)
    moved = await submodules.fetch_commits(worktree, env)
    tree = await _tried_merge(main, tip, worktree)
    await own_files.check_none_in_the_way(
        main, worktree, f"HEAD..{tree}" if tree else f"HEAD...{tip}"
    )
    options = ("--quiet", "--no-overwrite-ignore", "--no-autostash", "--no-squash", "--commit")
    with trio.CancelScope(shield=True):  # a git that is stopped leaves half of the files written
        async with own_files.unhidden(main):
            if tree:
                await own_files.check_none_changed(main, tree)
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


async def _commit_changes(git: UserGit, main: UserGit, worktree: Worktree, message: str) -> None:
    entries = await git.status("--ignore-submodules=dirty")
    if any(entry.has_conflict for entry in entries):
        raise DshError("the worktree has unresolved conflicts. Resolve those first.")
    private = await _private(entries, main, worktree)
    await git.unstage([entry for entry in private if entry.code != "??"])
    changed = [entry for entry in entries if entry not in private]
    if nested := [path for _, path in changed if path.endswith("/")]:
        problem = f"{nested[0]} is a git repository, so its files would not be merged."
        raise DshError(f"{problem} Remove its .git folder, or have git ignore it.")
    if changed:
        _, is_sparse, _ = await git.attempt("config", "--type=bool", "core.sparseCheckout")
        options = ["--sparse"] * is_sparse.startswith("true")  # an older git lacks the option
        spared = [f":(top,literal,exclude){path}" for code, path in private if code != "??"]
        await git.run("add", "--update", *options, "--", *spared)
        await git.add([entry for entry in changed if entry.code == "??"], *options)
    if await own_files.staged(git):
        await git.run("commit", f"--message={message}")


async def _private(entries: Sequence[Status], main: UserGit, worktree: Worktree) -> set[Status]:
    """Pick the secret and the copied files that the user's own branch does not have.

    The worktree cannot tell: the agent may have changed the ignore rules, or committed a masked
    `.env`, so that the real one looks like an edit.
    """
    copied = await local_files.listed_for_copying(main, worktree)

    async def is_new_secret(path: str) -> bool:
        return (
            is_secret_file(path) and (await main.attempt("cat-file", "-e", f"HEAD:{path}"))[0] > 0
        )

    present = (entry for entry in entries if "D" not in entry.code)
    return {entry for entry in present if entry.path in copied or await is_new_secret(entry.path)}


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
    """Try the merge without touching a file, and return the tree that it gives.

    An older git cannot try it, and exits with 129. Then the result is empty.
    """
    options = ("--write-tree", "--name-only", "--no-messages", "-z")
    code, found, _ = await main.attempt("merge-tree", *options, "HEAD", tip)
    if code == 1:
        files = ", ".join(filter(None, found.split("\0")[1:]))
        problem = f"{worktree.target} has changed the same lines, in {files}."
        advice = f"Ask the agent to merge {worktree.target} into its branch, and try again."
        raise DshError(f"{problem} Nothing was merged. {advice}", "MERGE_CONFLICT")
    return "" if code else found.partition("\0")[0]
