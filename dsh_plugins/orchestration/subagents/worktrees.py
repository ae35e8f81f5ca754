"""A git worktree for one child, inside its parent's workspace. It is kept only if it was used."""

import contextlib
import math
import os

import trio

from dsh_hookspecs.errors import DshError
from dsh_hookspecs.execution import Command, Policy, SandboxPolicy, Subprocess
from dsh_plugins.kit import Agent, ToolError
from dsh_plugins.kit.repositories import SUBAGENT_WORKTREES

_CLEAN_UP_SECONDS = 30
_ADD = """
set -e
base=$(git rev-parse --verify HEAD)
mkdir -p "${1%/*}"
echo '*' > "${1%/*}/.gitignore"
if [ ! -e "$1/.git" ]; then
  git rev-parse --quiet --verify "refs/heads/$2" > /dev/null || git branch "$2" "$base"
  git worktree add --quiet --force "$1" "$2" >&2
fi
prefix=$(git rev-parse --show-prefix)
mkdir -p "$1/$prefix"
printf %s "$prefix"
"""
_DELETE_IF_UNUSED = """
set -e
changes=$(git -C "$1" status --porcelain --untracked-files=normal --ignored)
tip=$(git -C "$1" rev-parse HEAD)
[ -z "$(echo "$changes" | grep -Ev '^!! (.*/)?(__pycache__|\\.[a-z]+_cache)/$')" ]
# git status can be told to skip a file, and does not look into a submodule that is not set up.
marks=$(git -C "$1" ls-files -v)
[ "$(git -C "$1" config --bool core.sparseCheckout)" = true ] && plain=HS || plain=H
[ -z "$(echo "$marks" | grep -v "^[$plain]")" ]
git -C "$1" -c core.quotePath=false ls-files --stage | grep ^160000 | cut -f 2 |
  while IFS= read -r path; do
    case $path in '"'*) exit 1; esac
    [ -z "$(ls -A "$1/$path" 2> /dev/null)" ] || exit 1
  done
git merge-base --is-ancestor "$tip" HEAD
git merge-base --is-ancestor "refs/heads/$2" HEAD
rm -rf "$1"
git rev-parse --git-common-dir
"""
_DESCRIBE = """
set -e
changes=$(git -C "$1" status --porcelain --untracked-files=normal --ignore-submodules=none)
place=$(git -C "$1" symbolic-ref --quiet --short HEAD || git -C "$1" rev-parse --short HEAD)
printf %s "$place ${changes:+uncommitted}"
"""
# It runs outside the sandbox, so nothing is looked up on a PATH that may lead to the workspace.
_FORGET = 'command -p rm -rf -- "$3/worktrees/${1##*/}"'


class Worktree:
    def __init__(self, parent: Agent, name: str | None, lock: trio.Lock) -> None:
        self.name = name or os.urandom(4).hex()
        self._ctx, self._lock = parent.ctx, lock
        policy = parent.ctx.require(SandboxPolicy).for_agent(parent)
        # These scripts show the model no file, and must be able to add and remove all of them.
        self._policy = policy._replace(denied_reads=(), denied_edits=())
        self._branch = f"dsh/{self.name}"
        self._path = self.cwd = f"{self._policy.workspace}/{SUBAGENT_WORKTREES}/{self.name}"
        self.note = f"Its changes are in the worktree {self._path}, on the branch {self._branch}."

    async def __aenter__(self) -> "Worktree":
        try:
            async with self._lock:  # git does not add two at once safely
                prefix = await self._shell(_ADD, self._policy)
        except ToolError as error:
            needs = "That takes a git repository with a commit, and permission to write in it"
            raise ToolError(f"no worktree could be made. {needs}: {error}", error.code) from None
        self.cwd = f"{self._path}/{prefix}".rstrip("/")
        return self

    async def __aexit__(self, *_: object) -> None:
        with trio.move_on_after(_CLEAN_UP_SECONDS, shield=True):
            try:
                async with self._lock:
                    repository = await self._shell(_DELETE_IF_UNUSED, self._policy)
                    self.note = "It left no change, so its worktree is removed."
                    # The sandbox pins git's record of it. Unlike `git worktree remove`, this
                    # follows no path that an agent could have changed to something of value.
                    unconfined = self._policy._replace(mode="danger-full-access")
                    await self._shell(_FORGET, unconfined, repository.removesuffix("\n"))
                    await self._shell('git update-ref -d "refs/heads/$2"', self._policy)
            except DshError:  # in use, or in doubt
                with contextlib.suppress(DshError):
                    await self._describe()

    async def _describe(self) -> None:
        """Say what a merge needs. The child may have switched branches, or committed nothing."""
        place, _, uncommitted = (await self._shell(_DESCRIBE, self._policy)).partition(" ")
        self.note = f"Its changes are in the worktree {self._path}, which is on {place}."
        if uncommitted:
            self.note += " Some are not committed, so commit them there before you merge."

    async def _shell(self, script: str, policy: Policy, *more: str) -> str:
        argv = ["/bin/sh", "-c", script, "sh", self._path, self._branch, *more]
        command = Command(argv, policy.workspace)
        done = await self._ctx.require(Subprocess).run(command, policy, timeout=math.inf)
        if done.code:
            raise ToolError(done.stderr.strip(), "WORKTREE_FAILED")
        return done.stdout
