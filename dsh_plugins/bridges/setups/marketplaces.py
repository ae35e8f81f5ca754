"""The `marketplaces` service: installs plugins in the formats of Claude Code and Codex."""

import contextlib
import hashlib
import os
import re
import shutil
import tempfile
import time
from collections.abc import Iterator, Mapping
from pathlib import Path

import trio

from dsh_core.wording import nearest
from dsh_hookspecs import Json
from dsh_hookspecs.marketplaces import Marketplace, MarketplacePlugin
from dsh_plugins.bridges.documents import as_list, as_object, as_text, objects, read_document
from dsh_plugins.bridges.setups import fetching
from dsh_plugins.bridges.setups.changes import changes_between
from dsh_plugins.bridges.setups.inspection import inspect_plugin
from dsh_plugins.bridges.setups.locations import user_home
from dsh_plugins.bridges.setups.store import LAYOUTS, VARIANT, Store
from dsh_plugins.kit import ConfigError, Context, Service, json

OLD_VERSION_SECONDS = 7 * 24 * 3600
"""A replaced version stays this long, since a running session may still use its scripts."""
_NAME = r"\w[\w.-]{0,99}"


class PluginMarketplaces(Service):
    name = "marketplaces"

    def apply(self, ctx: Context) -> None:
        self._launch, self._notice, self._store = ctx.launch, ctx.notice, Store(ctx.launch.home)

    def sources(self) -> list[Marketplace]:
        return [self._describe(*item) for item in sorted(self._store.state().marketplaces.items())]

    async def add_source(self, source: str) -> Marketplace:
        if known := self._store.state().marketplaces.get(source):
            return await self._add_source(str(known.get("source")), expected=source)
        return await self._add_source(source.strip(), expected="")

    def remove_source(self, name: str) -> None:
        with self._store.changing() as state:
            self._marketplace(name)
            if users := [id for id in state.plugins if id.endswith(f"@{name}")]:
                raise ConfigError(f"{name} is in use. First: dsh plugin remove {' '.join(users)}")
            del state.marketplaces[name]
        self._delete(self._store.folder / "sources" / name)

    def installed(self) -> list[MarketplacePlugin]:
        found = []
        for id, record in sorted(self._store.state().plugins.items()):
            try:
                found.append(self._inspect(id, record))
            except ConfigError as error:
                found.append(MarketplacePlugin(id, "", record["commit"], "", "", (), [str(error)]))
        return found

    async def fetch(self, id: str, *, refresh: bool = True) -> MarketplacePlugin:
        name, _, marketplace = id.partition("@")
        if refresh and self._marketplace(marketplace):
            await self.add_source(marketplace)
        current = self._describe(marketplace, known := self._marketplace(marketplace))
        origin = str(known.get("source"))
        root = self._store.marketplace_folder(marketplace, current.commit)
        document = _catalog(root, origin)
        entry = next((e for e in _entries(document) if e["name"] == name), None)
        if entry is None:
            renamed = as_object(document.get("renames")).get(name)
            hint = f" It is now {renamed}." if renamed else nearest(name, current.plugins)
            raise ConfigError(f"the marketplace {marketplace} has no plugin {name!r}.{hint}")
        with self._scratch() as scratch:
            remote, path = _source_of(entry, document, id, is_local=_is_local(origin))
            commit = current.commit
            if remote:
                commit = await fetching.fetch(remote, root := scratch / "clone", self._launch.env)
            folder = (root / path).resolve()
            if not (folder.is_dir() and folder.is_relative_to(root.resolve())):
                raise ConfigError(f"the source of {id} has no folder {path!r}. Tell its author.")
            version = scratch / "version"
            files = await trio.to_thread.run_sync(fetching.copy, folder, version / "files", root)
            (version / "entry.json").write_bytes(json.dumps(entry))
            digest = hashlib.sha256(json.dumps([entry, files])).hexdigest()[:12]
            (version / "digest").write_text(digest)
            record = self._store.state().plugins.get(id, {})
            if record and self._digest(id, record["commit"]) == digest:
                commit = record["commit"]  # only other parts of the repository have changed
            elif self._digest(id, commit) not in ("", digest):  # only the entry has changed
                commit += VARIANT + digest
            _move(version, self._store.version_folder(id, commit))
        plugin = self._inspect(id, record | {"commit": commit})
        if not (record and plugin.runs):
            return plugin
        old, new = (self._store.version_folder(id, each) for each in (record["commit"], commit))
        changes = await trio.to_thread.run_sync(lambda: tuple(changes_between(old, new)))
        return plugin._replace(changes=changes)

    def install(self, id: str, commit: str, options: Mapping[str, str] = {}) -> None:
        if not (re.fullmatch(f"{_NAME}@{_NAME}", id) and commit.isalnum()):
            raise ConfigError(f"{id!r} is not a fetched plugin. Write NAME@MARKETPLACE.")
        with self._store.changing() as state:
            earlier = state.plugins.get(id, {})
            record = {"commit": commit, "options": {**as_object(earlier.get("options")), **options}}
            self._store.plugin(id, record)  # raises if that version was not fetched
            name = id.partition("@")[0]
            for other in state.plugins.keys() - {id}:
                if other.startswith(f"{name}@"):
                    raise ConfigError(f"{other} has the same name. Run: dsh plugin remove {other}")
            state.plugins[id] = record
            with contextlib.suppress(OSError):
                os.utime(self._store.version_folder(id, earlier.get("commit", commit)))
        self._delete_older(self._store.version_folder(id, commit), OLD_VERSION_SECONDS)

    def remove(self, id: str) -> None:
        with self._store.changing() as state:
            if state.plugins.pop(id, None) is None:
                raise ConfigError(f"no plugin {id!r} is installed.{nearest(id, state.plugins)}")
        self._delete(self._store.folder / "plugins" / id)

    async def _add_source(self, source: str, expected: str) -> Marketplace:
        folder = self._launch.cwd / re.sub("^~(?=/|$)", lambda _: user_home(self._launch), source)
        with self._scratch() as scratch:
            commit = ""
            if source and os.path.isdir(folder):
                source = str(folder := folder.resolve())
            elif remote := fetching.repository(source):
                commit = await fetching.fetch(remote, folder := scratch / "clone", self._launch.env)
            else:
                advice = "Give OWNER/REPO, a git URL, or a folder that exists."
                raise ConfigError(f"{source!r} is not a marketplace. {advice}")
            name = (document := _catalog(folder, source))["name"]
            if skipped := len(as_list(document.get("plugins"))) - len(_entries(document)):
                self._notice(f"entries of {name} without a plain name are skipped ({skipped}).")
            if expected and name != expected:
                raise ConfigError(f"{expected} is now called {name}. Remove it, and add it again.")
            files = await trio.to_thread.run_sync(fetching.copy, folder, scratch / "files", folder)
            record = {"source": source, "commit": commit or files}
            with self._store.changing() as state:
                if (known := state.marketplaces.get(name, record).get("source")) != source:
                    advice = f"First run: dsh plugin marketplace remove {name}"
                    known = fetching.without_password(str(known))
                    raise ConfigError(f"there is a marketplace {name}, from {known}. {advice}")
                kept = self._store.marketplace_folder(name, record["commit"])
                _move(scratch / "files", kept)
                state.marketplaces[name] = record
                self._delete_older(kept, 0)
        return self._describe(name, record)

    def _marketplace(self, name: str) -> Json:
        if name not in (known := self._store.state().marketplaces):
            hint = nearest(name, known) or " Add it with `dsh plugin marketplace add SOURCE`."
            raise ConfigError(f"there is no marketplace {name!r}.{hint}")
        return known[name]

    def _describe(self, name: str, record: Json) -> Marketplace:
        source, plugins = fetching.without_password(str(record.get("source"))), {}
        with contextlib.suppress(ConfigError):  # its copy is gone; the next fetch makes a new one
            document = _catalog(self._store.marketplace_folder(name, record["commit"]), source)
            plugins = {e["name"]: as_text(e.get("description")) for e in _entries(document)}
        return Marketplace(name, source, record["commit"], plugins)

    def _digest(self, id: str, commit: str) -> str:
        """Return the hash of a fetched version's files and entry, or an empty text."""
        path = self._store.version_folder(id, commit) / "digest"
        return path.read_text() if path.exists() else ""

    def _inspect(self, id: str, record: Json) -> MarketplacePlugin:
        return inspect_plugin(self._store.plugin(id, record), record["commit"])

    def _delete_older(self, kept: Path, seconds: float) -> None:
        for folder in _older(kept, seconds):
            self._delete(folder)

    def _delete(self, folder: Path) -> None:
        """Move a folder away first. Half deleted in its place, it would pass for a whole one."""
        with contextlib.suppress(ConfigError), self._scratch() as scratch:
            folder.rename(scratch / "deleted")

    @contextlib.contextmanager
    def _scratch(self) -> Iterator[Path]:
        try:
            self._launch.home.mkdir(0o700, parents=True, exist_ok=True)
            (drafts := self._store.folder / "drafts").mkdir(0o700, parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=drafts) as folder:
                for left in _older(Path(folder), 24 * 3600):  # by a killed process
                    shutil.rmtree(left, ignore_errors=True)
                yield Path(folder)
        except OSError as error:
            raise ConfigError(f"{error.filename} cannot be copied: {error.strerror}.") from error


def _catalog(folder: Path, source: str) -> Json:
    source = fetching.without_password(source)
    for layout in LAYOUTS:
        if document := read_document(folder / layout.marketplace):
            if not re.fullmatch(_NAME, as_text(document.get("name"))):
                needs = 'a "name" of letters, digits, dots and dashes'
                raise ConfigError(f"{layout.marketplace} of {source} needs {needs}.")
            return document
    names = " or ".join(layout.marketplace for layout in LAYOUTS)
    raise ConfigError(f"{source} is not a marketplace: it has no {names}.")


def _entries(document: Json) -> list[Json]:
    entries = objects(document.get("plugins"))
    return [entry for entry in entries if re.fullmatch(_NAME, as_text(entry.get("name")))]


def _is_local(source: str) -> bool:
    return source.startswith(("/", "file://"))


def _source_of(
    entry: Json, document: Json, id: str, *, is_local: bool
) -> tuple[fetching.Repository | None, str]:
    """Return the repository of a plugin, unless it is the marketplace's, and its folder there."""
    if isinstance(source := entry.get("source"), str):
        base = as_text(as_object(document.get("metadata")).get("pluginRoot"))
        path = source if source.startswith(".") else os.path.join(base, source)
        source = {"source": "local", "path": path}
    source = as_object(source)
    kind, path = source.get("source"), as_text(source.get("path")).replace("\0", "") or "."
    if kind == "local":
        return None, path
    remote = fetching.repository(as_text(source.get("repo") or source.get("url")))
    if kind not in ("github", "url", "git", "git-subdir") or remote is None:
        raise ConfigError(f"{id} has a source of the kind {kind!r}. dsh installs only from git.")
    if _is_local(remote.url) and not is_local:
        raise ConfigError(f"{id} names a local folder, which a remote marketplace may not do.")
    return remote._replace(ref=as_text(source.get("sha") or source.get("ref")) or remote.ref), path


def _move(draft: Path, target: Path) -> None:
    """Put a finished folder in its place. One that is there already has the same commit."""
    target.parent.mkdir(parents=True, exist_ok=True)
    if not target.exists():
        draft.rename(target)


def _older(kept: Path, seconds: float) -> Iterator[Path]:
    """Yield the folders beside `kept` that have not changed for that long."""
    for other in [*kept.parent.iterdir()]:
        with contextlib.suppress(OSError):
            if other != kept and time.time() - other.stat().st_mtime >= seconds:
                yield other
