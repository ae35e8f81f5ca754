"""What commands and the file tools see under each policy. Every sandbox is built from a `View`."""

from __future__ import annotations

import contextlib
import os
import shutil
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import islice
from typing import TYPE_CHECKING, NamedTuple

from dsh_hookspecs.errors import ToolError
from dsh_hookspecs.execution import Policy
from dsh_plugins.execution.access import Access, Level, absolute, is_within, real_paths, upwards
from dsh_plugins.execution.files import Stamp, exists, holds, stamp_of, status_of
from dsh_plugins.execution.home.contents import HomeContents
from dsh_plugins.execution.home.stand_in import StandInHome, lasting_folder
from dsh_plugins.execution.inner_repositories import InnerRepositories
from dsh_plugins.execution.outside_secrets import MAX_OUTSIDE_FILES, outside_secret_files
from dsh_plugins.execution.policy_rules import PolicyRules, rules_of
from dsh_plugins.execution.protection import git_layout
from dsh_plugins.execution.secret_files import SecretFiles
from dsh_plugins.execution.workspace_search import WorkspaceSearch

if TYPE_CHECKING:
    from dsh_plugins.execution.denied_paths import DeniedPaths
    from dsh_plugins.execution.protection.private_config import PrivateConfig
    from dsh_plugins.execution.scratch import Scratch

MAX_DENIED_PATHS = 500
"""Each takes a mount, and bubblewrap accepts only so many arguments."""
_MAX_KEPT = 64


class View(NamedTuple):
    access: Access
    network: bool = True
    home: str = ""
    """The stand-in home."""
    private_tmp: str = ""
    """The folder to show as /tmp, where the backend can."""
    links: Mapping[str, str] = {}
    """Links in hidden folders that must stay, each with its target."""
    masks: Mapping[str, str] = {}
    """Each file that holds secrets, with its masked copy."""
    outside_masks: Mapping[str, str] = {}
    """The same outside the project. These files are hidden where the backend cannot mask them."""
    masks_folder: str = ""
    harmless_settings: Sequence[str] = ()
    """Settings in the real home that hold no credentials."""
    git_configs: Sequence[PrivateConfig] = ()
    """The copies that commands write in place of the guarded repositories' configs."""
    inner_git_folders: Sequence[str] = ()
    """Those of the submodules and nested repositories that are guarded by mounts."""
    top: str = ""
    """The top folder of the workspace's repository."""
    writable: Sequence[str] = ()
    """The workspace and the folders beside it, unless the mode is read-only."""
    searches: Sequence[WorkspaceSearch] = ()
    has_exposed_secrets: bool = False
    """Whether an earlier command could read secrets, and so may have copied them anywhere."""
    denied: Mapping[str, Level] = {}
    """The most that the user's `deny` rules allow for each path. Landlock cannot enforce it."""

    def is_projects(self, path: str) -> bool:
        """Say whether an agent can have written a path, now or under another preset."""
        roots = [search.root for search in self.searches]
        return self.access.level(path) is Level.WRITE or is_within(path, roots)

    def with_denied_paths_closed(self) -> View:
        access, writable = self.access, self.access.with_level(Level.WRITE)
        for path, level in islice(self.denied.items(), MAX_DENIED_PATHS):
            if access.level(path) > level and not any(is_within(own, [path]) for own in writable):
                kept = (r for r in access.items() if r[1] < level or not is_within(r[0], [path]))
                access = Access([*kept, (path, level)])
        masks = {path: copy for path, copy in self.masks.items() if access.level(path)}
        configs = [each for each in self.git_configs if access.level(each.real)]
        unreadable = [path for path, level in self.denied.items() if not level]
        outside = {
            p: copy for p, copy in self.outside_masks.items() if not is_within(p, unreadable)
        }
        return self._replace(access=access, masks=masks, outside_masks=outside, git_configs=configs)


class Views:
    """Builds views. It is asked before every command, so it keeps each part until that changes."""

    def __init__(self, scratch: Scratch, env: Mapping[str, str]) -> None:
        self._scratch, self._env = scratch, env
        self.home = env.get("HOME") or os.path.expanduser("~")
        self.secret_files = SecretFiles(lambda: scratch.folder("masks"))
        self.can_mount = scratch.may_mount and bool(shutil.which("bwrap", path=env.get("PATH")))
        """Whether commands have a /tmp of their own. It is a guess until a sandbox has started."""
        self.exposed: set[str] = set()
        """The workspaces in which commands could read secrets."""
        self._searches: dict[str, WorkspaceSearch] = {}
        self._denials: dict[Policy, DeniedPaths] = {}
        self._contents: dict[Policy, HomeContents] = {}
        self._views: dict[Policy, tuple[object, View]] = {}
        self._stand_ins: dict[tuple[str, ...], StandInHome] = {}
        self._repositories: dict[str, tuple[git_layout.Repository, dict[str, Stamp]]] = {}
        self._inner: dict[str, InnerRepositories] = {}
        self._configs: dict[str, PrivateConfig] = {}

    def rules(self, policy: Policy) -> PolicyRules:
        return rules_of(policy, self.home)

    def close(self) -> None:
        for home in self._stand_ins.values():
            home.close()

    async def of(self, policy: Policy, command: str = "") -> View:
        """Build the view for a command, with git's folders and the secret files as they are now."""
        if policy.mode == "danger-full-access":
            return View(Access({"/": Level.WRITE}))
        rules, contents = self.rules(policy), self._contents_of(policy)
        repository = self._repository(rules)
        targets = {*self._repositories[rules.workspace][1]}  # a link may now lead elsewhere
        searches = await self.search(policy, repository)
        self.stand_in(policy).prepare(contents)
        inner = self._inner_repositories(policy, searches, command)
        files = () if policy.reveals_secrets else self._secret_files(searches, repository.configs)
        facts = contents, repository, targets, inner, searches, files, rules.project in self.exposed
        if policy not in self._views or self._views[policy][0] != facts:
            self._views[policy] = facts, self._build(policy, repository, inner, searches, files)
        view = self._views[policy][1]
        denied = await self._denied_paths(policy, searches)
        masks, outside = map(self._masked_copies, (view.masks, view.outside_masks))
        return view._replace(masks=masks, outside_masks=outside, denied=denied)

    async def search(
        self, policy: Policy, repository: git_layout.Repository | None = None
    ) -> list[WorkspaceSearch]:
        """Return an up-to-date search of each tree of the project that commands can see."""
        rules, searches = self.rules(policy), []
        top = (repository or self._repository(rules)).top
        folders = {top, policy.browsing, rules.project, *rules.folders} - {""}
        for root in sorted(f for f in folders if not is_within(f, folders - {f})):
            search = self._searches.pop(root, None) or WorkspaceSearch(root)
            self._searches = dict([*self._searches.items(), (root, search)][-_MAX_KEPT:])
            searches.append(search)
            if root == policy.browsing:
                search.expire()
            if search.is_due:
                await search.update()
        return searches

    async def masks_now(self, view: View, known: Collection[str]) -> dict[str, str]:
        """Map each secret file that an older view would show now to its masked copy."""
        for search in view.searches:
            await search.update()
        files = self._secret_files(view.searches, known)
        return self._masked_copies(p for p in files if view.access.level(p) is not Level.HIDDEN)

    def _repository(self, rules: PolicyRules) -> git_layout.Repository:
        """Return the workspace's repository, which is read anew only if a part has changed."""
        found, stamps = self._repositories.get(rules.workspace, (None, {}))
        if found is None or not all(holds(stamp, path) for path, stamp in stamps.items()):
            found = git_layout.repository_of(rules.workspace, rules.home)
            paths = [f"{folder}/.git" for folder in upwards(rules.workspace)]
            paths = paths[: paths.index(f"{found.top}/.git") + 1] if found.top else paths
            paths += [*found.protected, *found.readable[1:], *found.folders]
            inside = (*git_layout.CONFIGS, "worktrees")
            paths += [f"{folder}/{name}" for folder in found.folders[-1:] for name in inside]
            stamps = {path: stamp_of(status_of(path)) for path in {*paths, *real_paths(paths)}}
            self._repositories[rules.workspace] = found, stamps
        return found

    def _inner_repositories(
        self, policy: Policy, searches: Sequence[WorkspaceSearch], command: str
    ) -> list[git_layout.Repository]:
        """List those to guard by mounts. They are chosen once a turn, from those that exist."""
        rules = self.rules(policy)
        if not self.can_mount or policy.mode != "workspace-write" or policy.reveals_secrets:
            return []
        if rules.workspace not in self._inner:
            tops = [top for search in searches for top in search.repositories]
            self._inner[rules.workspace] = InnerRepositories(rules.workspace, tops, rules.home)
        return self._inner[rules.workspace].guarded_during(command)

    def release_inner_repositories(self, policy: Policy) -> None:
        if inner := self._inner.get(self.rules(policy).workspace):
            inner.release()

    async def _denied_paths(
        self, policy: Policy, searches: Sequence[WorkspaceSearch]
    ) -> Mapping[str, Level]:
        if not (policy.denied_reads or policy.denied_edits):
            return {}
        if policy not in self._denials:
            from dsh_plugins.execution.denied_paths import DeniedPaths

            if len(self._denials) >= _MAX_KEPT:
                self._denials.clear()
            rules, trees = self.rules(policy), [search.root for search in searches]
            self._denials[policy] = DeniedPaths(policy, rules.workspace, rules.home, trees)
        return await self._denials[policy].find()

    def _masked_copies(self, paths: Iterable[str]) -> dict[str, str]:
        return {path: copy for path in paths if (copy := self.secret_files.masked_copy(path))}

    def _build(
        self,
        policy: Policy,
        repository: git_layout.Repository,
        inner: list[git_layout.Repository],
        searches: list[WorkspaceSearch],
        files: Collection[str],
    ) -> View:
        """Build a view whose `masks` only name the files that may need one."""
        rules, contents = self.rules(policy), self._contents_of(policy)
        access = self.access(policy, repository)
        masks = {path: "" for path in files if access.level(path) is not Level.HIDDEN}
        own = [rules.workspace, *repository.folders, *masks, *(each.root for each in searches)]
        projects = {
            rules.project,
            *policy.originals,
            *map(os.path.dirname, repository.folders[-1:]),
        }
        found = () if policy.reveals_secrets else outside_secret_files(projects, access, rules, own)
        outside = [*islice(filter(self.secret_files.masked_copy, found), MAX_OUTSIDE_FILES)]
        access |= dict.fromkeys(outside, Level.HIDDEN)
        access.protect([path for each in inner for path in each.protected])
        for git in repository.folders[-1:] if self.can_mount else ():
            if access.level(git) is Level.WRITE:  # a mount needs a folder to be put on
                with contextlib.suppress(OSError):
                    os.mkdir(f"{git}/hooks")
        private = [
            self._private_config(config, tree)
            for each in (repository, *inner)
            for config, tree in each.configs.items()
            if access.level(config) is Level.WRITE and not policy.reveals_secrets
            # A mount would keep commands from removing a worktree that they may write.
            if tree == each.top or access.level(tree) is not Level.WRITE
        ]
        access |= {config.folder: Level.WRITE for config in private}
        return View(
            _without_needless_rules(access),
            network=policy.network,
            home=self.stand_in(policy).path,
            private_tmp=self.private_tmp(policy) if rules.tmp in rules.closed else "",
            links=contents.links,
            masks=masks,
            outside_masks=dict.fromkeys(outside, ""),
            masks_folder=self._scratch.folder("masks"),
            harmless_settings=contents.settings.harmless,
            git_configs=private,
            inner_git_folders=[each.folders[0] for each in inner],
            top=repository.top,
            writable=rules.folders if policy.mode == "workspace-write" else (),
            searches=searches,
            has_exposed_secrets=rules.project in self.exposed and not policy.reveals_secrets,
        )

    def access(self, policy: Policy, repository: git_layout.Repository | None = None) -> Access:
        """Add to a policy's rules the toolchains, the commands' own folders, and git's."""
        rules, scratch = self.rules(policy), self._scratch
        if policy.enclosure and os.path.realpath(rules.workspace) != rules.workspace:
            problem = f"{rules.workspace} is reached through a link, so it cannot be a workspace."
            raise ToolError(problem, "FS_SANDBOX_DENIED")
        repository = repository or self._repository(rules)
        access = Access(self._contents_of(policy).access)
        for path in (*repository.readable, *repository.folders):
            if access.rule_for(path) in rules.closed and path not in rules.closed:
                access[path] = Level.READ
        if policy.mode == "workspace-write":
            access |= {f: Level.WRITE for f in repository.folders if access.level(f) is Level.READ}
            access.protect(repository.protected)
        for folder in (scratch.output, scratch.folder("masks")):
            if access.level(folder) is Level.HIDDEN:
                access[folder] = Level.READ
        own = scratch.folder("tmp", policy.compartment), self.stand_in(policy).path
        access |= dict.fromkeys(own, Level.WRITE)
        return access

    def look_again(self) -> None:
        """Have the next command wait for a new look at the project and at the user's home."""
        for search in self._searches.values():
            search.expire()
        self._inner.clear()
        self._repositories.clear()
        self._contents.clear()
        self._views.clear()  # each holds the contents that it was built from

    def state(self, policy: Policy) -> str:
        return os.path.realpath(absolute(policy.state, "/", self.home))

    def stand_in(self, policy: Policy) -> StandInHome:
        """Pick the home. It lasts only for the agent's own commands in a project that lasts."""
        project = self.rules(policy).project
        is_own = policy.mode == "workspace-write" and not policy.compartment
        lasts = is_own and policy.state and not is_within(project, [self._scratch.root])
        key = (policy.state, project) if lasts else (policy.mode, policy.compartment)
        if key not in self._stand_ins:
            if lasts:
                home = StandInHome(lasting_folder(self.state(policy), project), project)
            else:
                home = StandInHome(self._scratch.folder(f"home-{policy.mode}", policy.compartment))
            self._stand_ins[key] = home
        return self._stand_ins[key]

    def private_tmp(self, policy: Policy) -> str:
        return self._scratch.folder("private-tmp", policy.compartment)

    def may_write(self, path: str, policy: Policy) -> bool:
        """Judge a file tool, which can also keep out of each repository on the way to a path."""
        access = self.access(policy)
        access[self.private_tmp(policy)] = Level.WRITE
        if git_layout.is_run_by_git(path.removeprefix(self.rules(policy).workspace)):
            return False
        for top in upwards(os.path.dirname(path)):
            if exists(f"{top}/.git") and access.level(top) is Level.WRITE:
                access.protect(git_layout.dangerous_paths(git_layout.git_folder(top), top))
            if os.path.basename(path) in git_layout.CONFIGS and git_layout.is_git_folder(top):
                return False
        # A file in place of such a folder could be a pointer to another.
        is_pinned = path.casefold() in map(str.casefold, access.pinned())
        return access.level_in_any_case(path) is Level.WRITE and not is_pinned

    def _contents_of(self, policy: Policy) -> HomeContents:
        contents = self._contents.get(policy)
        if contents is None or not contents.settings.is_current():
            if len(self._contents) >= _MAX_KEPT:
                self._contents.clear()
                self._views.clear()
            contents = HomeContents(self.rules(policy), self._env, policy.denied_reads)
            self._contents[policy] = contents
        return contents

    def _secret_files(
        self, searches: Sequence[WorkspaceSearch], configs: Collection[str]
    ) -> set[str]:
        paths = {*configs, *(path for search in searches for path in search.secret_files())}
        for top in (top for search in searches for top in search.repositories):
            modules = git_layout.module_folders(f"{top}/.git")
            paths.update(f"{m}/config" for m, is_one in modules if is_one and not os.path.islink(m))
        paths |= {*filter(exists, (f"{p}.worktree" for p in paths if p.endswith("/config")))}
        links = {*filter(os.path.islink, paths)}
        targets = {path for path in map(os.path.realpath, links) if not path.startswith("/proc/")}
        self._scratch.linked_secret_files |= targets
        return (paths - links) | targets

    def _private_config(self, real: str, top: str) -> PrivateConfig:
        if real not in self._configs:
            from dsh_plugins.execution.protection.private_config import PrivateConfig

            name = f"git-{len(self._configs)}"
            link = f"{self._scratch.folder('masks')}/{name}"
            self._configs[real] = PrivateConfig(real, top, self._scratch.folder(name), link)
        return self._configs[real]


def _without_needless_rules(access: Access) -> Access:
    """Leave out what is hidden within something hidden, or readable within something readable."""
    return Access(
        (path, level)
        for path, level in access.items()
        if path == "/"
        or level is Level.WRITE
        or access.level(path.rpartition("/")[0] or "/") != level
    )
