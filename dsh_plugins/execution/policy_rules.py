"""Turns a policy into rules on real paths, as far as that needs no look at git or toolchains."""

from __future__ import annotations

import contextlib
import os
import pwd
import sys
from functools import cached_property, lru_cache

from dsh_hookspecs.execution import Policy
from dsh_plugins.execution.access import Access, Level, absolute, is_within, real_paths, upwards

_OTHER_HOMES = ("/home", "/root", "/Users", "/mnt/c/Users")
_NOT_ORDINARY = ("library", "snap")
"""Like hidden folders, these hold the data of programs."""


@lru_cache(maxsize=64)
def rules_of(policy: Policy, home: str) -> PolicyRules:
    """Return a policy's rules. Do not change them."""
    return PolicyRules(policy, home)


class PolicyRules:
    def __init__(self, policy: Policy, home: str) -> None:
        def spelled(*paths: str) -> list[str]:
            return [absolute(path, policy.workspace, self.home) for path in paths]

        self.home, self.tmp = os.path.realpath(home), os.path.realpath("/tmp")
        self.homes = _homes(self.home)
        # Links are followed only as far as no agent can have made them.
        outer = policy.enclosure or policy.workspace
        self.project = os.path.realpath(absolute(outer, "/", self.home))
        self.workspace = os.path.normpath(self.project + policy.workspace.removeprefix(outer))
        # One that is named by way of the workspace could be swapped for a link to anywhere.
        inside = f"{policy.workspace}/"
        beside = [
            p for p in spelled(*policy.writable) if not os.path.normpath(p).startswith(inside)
        ]
        readable = spelled(*policy.readable)
        self.folders = [self.workspace, *real_paths(beside)]
        """The workspace and the folders beside it, which are writable unless the mode says no."""
        self.opened = [absolute(outer, "/", self.home), *beside, *readable]
        """All that the policy opens, as it is spelled."""

        secrets = real_paths(spelled(*policy.secrets))
        others = real_paths(filter(os.path.isdir, _OTHER_HOMES))
        temp = _users_temp(unless_in=[*self.homes, *others, self.tmp, *self.folders])
        self.closed = {*self.homes, *others, self.tmp, *temp}.difference(secrets)
        """The folders that commands cannot see, though toolchains in them are opened."""
        self.access = access = Access({"/": Level.READ})
        access |= dict.fromkeys((*self.closed, *secrets), Level.HIDDEN)
        outside = [path for path in readable if not os.path.normpath(path).startswith(inside)]
        for path in real_paths([*outside, *([self.project] if policy.enclosure else [])]):
            if access.level(path) is Level.HIDDEN:
                access[path] = Level.READ
        own = Level.WRITE if policy.mode == "workspace-write" else Level.READ
        access |= {path: own for path in self.folders if path not in secrets}
        for path in real_paths(set(readable).difference(outside)):  # a secret in the workspace
            if access.level(path) is Level.HIDDEN and is_within(path, [self.workspace]):
                access[path] = Level.READ
        for folder in self.homes:
            is_browsed = policy.browsing and folder in self.closed and not access[folder]
            if folder == self.workspace or is_browsed:
                self._close_hidden_entries(folder)
        self.closed = {path for path in self.closed if access[path] is Level.HIDDEN}
        access.protect(spelled(*policy.protected, *policy.secrets))

    def is_closed(self, path: str) -> bool:
        return self.access.rule_for(path) in self.closed

    def is_ordinary(self, path: str) -> bool:
        """Say whether a path is closed only by lying in the home, and in no hidden entry of it."""
        home = self.access.rule_for(path)
        if home not in self.homes or home not in self.closed:
            return False
        is_secret = is_within(path.casefold(), self._folded_secrets)
        return _is_ordinary_name(path.removeprefix(f"{home}/").partition("/")[0]) and not is_secret

    @cached_property
    def _folded_secrets(self) -> list[str]:
        hidden = self.access.with_level(Level.HIDDEN)
        return [path.casefold() for path in hidden if path not in self.closed]

    def _close_hidden_entries(self, home: str) -> None:
        self.access[home] = max(self.access[home], Level.READ)
        with contextlib.suppress(OSError):
            for name in os.listdir(home):
                path = f"{home}/{name}"
                if not (_is_ordinary_name(name) or path in self.access or name == ".git"):
                    self.access[path] = Level.HIDDEN
                    self.closed.add(path)


def _is_ordinary_name(name: str) -> bool:
    return not name.startswith(".") and name.casefold() not in _NOT_ORDINARY


def _users_temp(unless_in: list[str]) -> list[str]:
    """Name `$TMPDIR`, where other runs keep their output and their copies of workspaces."""
    folder = os.path.realpath(os.environ.get("TMPDIR") or "/")
    is_needed = folder == "/" or sys.platform == "darwin"  # Apple's tools keep their caches there
    # In a checkout, git would take a closed folder to mean that its files were deleted.
    is_needed = is_needed or any(os.path.exists(f"{above}/.git") for above in upwards(folder))
    return [] if is_needed or is_within(folder, [*unless_in, "/dev"]) else [folder]


def _homes(home: str) -> list[str]:
    """List `$HOME`, and the account's own home if that is another. Some accounts have none."""
    homes = [home]
    with contextlib.suppress(KeyError):
        own = os.path.realpath(pwd.getpwuid(os.getuid()).pw_dir)
        if own == "/root" or own.startswith(("/home/", "/Users/")):
            homes.append(own)
    return [folder for folder in dict.fromkeys(homes) if folder != "/" and os.path.isdir(folder)]
