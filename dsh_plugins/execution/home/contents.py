"""Plans what a stand-in home holds, and which parts of the closed folders that takes."""

import os
import shutil
from collections.abc import Iterator, Mapping, Sequence
from os.path import basename

from dsh_plugins.execution.access import Access, Level, is_within, links_on_the_way, real_paths
from dsh_plugins.execution.files import exists, listing
from dsh_plugins.execution.home import toolchains
from dsh_plugins.execution.home.denied_diffs import git_attributes
from dsh_plugins.execution.home.tool_settings import ToolSettings
from dsh_plugins.execution.policy_rules import PolicyRules

_OWN_STATE = (".cache", ".cargo", ".local", ".npm", ".rustup", "go")
"""Tools must write in these, so they are not linked even if the whole home is readable."""


class HomeContents:
    def __init__(
        self, rules: PolicyRules, env: Mapping[str, str], denied_reads: Sequence[str]
    ) -> None:
        self._rules, self._resolved = rules, {"": ""}
        self.access = Access(rules.access)
        """The policy's rules, with the toolchains opened."""
        self.links: dict[str, str] = {}
        """The links in closed folders that lead to what is open, each with its target."""
        attributes = git_attributes(denied_reads, rules.workspace, rules.home)
        self.settings = ToolSettings(rules.home, env, self._may_copy, attributes)
        self._entries: dict[str, str | bytes] = {**self.settings.copies}
        npmrc = self.settings.copies.get(".npmrc", b"")
        self._entries[".npmrc"] = npmrc + _npm_prefix(env)
        self._shown = [*self.settings.named_paths, *rules.opened]
        for home in rules.homes:
            for name, place, takes_additions in toolchains.managed(home, env):
                self._open(place)
                if home == rules.home and takes_additions:
                    self._entries |= {f"{name}/{basename(p)}": p for p in _downloads(place)}
                elif home == rules.home:
                    self._entries[name] = place
        for folder in toolchains.user_site_packages(rules.home):
            self._open(folder)
            self._entries[f"{self._below_home(folder)}/users-own.pth"] = os.fsencode(folder)
        skills = (p for each in rules.opened if basename(each) == "skills" for p in listing(each))
        linked_skills = filter(os.path.islink, skills)
        programs = toolchains.needed(env, rules.is_closed, self._is_trusted)
        for path in (*programs, *self._shown, *linked_skills):
            self._open(path)

    def entries(self, stand_in: str) -> dict[str, str | bytes]:
        """Map each name in the stand-in to a copy's content, or to the target of a link."""
        entries = dict(self._entries)
        for path in self._shown:  # `~` must lead to all that is open
            if is_within(path, [self._rules.home]) and exists(path):
                entries |= self._links_to(path, stand_in)
        return entries

    def _links_to(self, path: str, stand_in: str) -> Iterator[tuple[str, str]]:
        """Link a folder entry by entry where the stand-in has one of that name."""
        name = self._below_home(path)
        own = f"{stand_in}/{name}"
        has_own = os.path.isdir(own) and not os.path.islink(own)
        if not (has_own or any(is_within(other, [name]) for other in {*self._entries} - {name})):
            if self.access.level(os.path.realpath(path)) is not Level.HIDDEN:
                yield name, path
            return
        for entry in listing(path):
            if self._below_home(entry) not in _OWN_STATE and not is_within(stand_in, [entry]):
                yield from self._links_to(entry, stand_in)

    def _below_home(self, path: str) -> str:
        return os.path.normpath(path).removeprefix(self._rules.home).strip("/")

    def _open(self, path: str) -> None:
        if not exists(path):
            return
        if (real := real_paths([path], self._resolved)[0]) != path:
            if (links := self._trusted_links(path)) is None:
                return
            self.links |= links
        is_closed = self.access.rule_for(real) in self._rules.closed
        if is_closed and not self._is_above_homes(real):
            self.access[real] = Level.READ

    def _is_above_homes(self, path: str) -> bool:
        return path == self._rules.tmp or any(is_within(h, [path]) for h in self._rules.homes)

    def _is_trusted(self, path: str) -> bool:
        """Say whether no agent can have chosen what lies at a path."""
        real = real_paths([path], self._resolved)[0]
        is_projects = is_within(real, self._rules.folders)
        return not is_projects and (real == path or self._trusted_links(path) is not None)

    def _may_copy(self, path: str) -> bool:
        real = os.path.realpath(path)
        is_secret = not self._rules.is_closed(real) and self.access.level(real) is Level.HIDDEN
        return self._trusted_links(path) is not None and not is_secret

    def _trusted_links(self, path: str) -> dict[str, str] | None:
        """Return the links on the way to a path, or None if an agent could have made one."""
        links = links_on_the_way(path)
        return None if any(is_within(link, self._rules.folders) for link in links) else links


def _npm_prefix(env: Mapping[str, str]) -> bytes:
    """Give the settings that lead `npm install --global` into the stand-in home."""
    # The lines are indented because `nvm use` refuses to run if one starts with these names.
    lines = "\n prefix=~/.local\n"
    if node := shutil.which("node", path=env.get("PATH")):
        # npm looks for the machine's settings below the prefix, so name their usual place.
        settings = os.path.normpath(f"{os.path.realpath(node)}/../../etc/npmrc")
        lines += f" globalconfig={settings}\n" * exists(settings)
    return os.fsencode(lines)


def _downloads(folder: str) -> Sequence[str]:
    """Hidden entries are locks and drafts, of which commands need their own."""
    return [path for path in listing(folder) if not basename(path).startswith(".")]
