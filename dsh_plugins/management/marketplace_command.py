"""The parts of `dsh plugin` that are about marketplaces and their plugins."""

import re
from collections.abc import Sequence

from dsh_core.wording import counted, printable, tell
from dsh_hookspecs.errors import ConfigError, DshError
from dsh_hookspecs.marketplaces import MarketplacePlugin, Marketplaces
from dsh_plugins.kit.confirmation import confirm
from dsh_plugins.kit.tables import table


class MarketplaceCommands:
    def __init__(self, marketplaces: Marketplaces) -> None:
        self._marketplaces = marketplaces
        self._refreshed: set[str] = set()

    def installed_among(self, names: Sequence[str]) -> dict[str, str]:
        """Return the id for each name that means an installed plugin, with or without its `@`."""
        ids = [plugin.id for plugin in self._marketplaces.installed()]
        known = {name: id for id in ids for name in (id, id.partition("@")[0])}
        return {name: known[name] for name in names if name in known}

    async def add(self, ids: Sequence[str], settings: Sequence[str], *, yes: bool) -> int:
        if not all("=" in setting for setting in settings):
            raise ConfigError("--set needs a name and a value, as in --set region=eu.")
        options = {key: value for key, _, value in (text.partition("=") for text in settings)}
        for id in ids:
            plugin = await self._fetch(id)
            _show(plugin)
            if not confirm(f"Install {id}?", yes=yes):
                return 1
            self._marketplaces.install(id, plugin.commit, options)
            print(printable(f"Added {id} {_release(plugin)}."))
        return 0

    async def update(self, ids: Sequence[str], *, yes: bool) -> int:
        """Update plugins, and ask if what one runs may have changed. A failure stops no other."""
        failed = False
        for old in (plugin for plugin in self._marketplaces.installed() if plugin.id in ids):
            try:
                new = await self._fetch(old.id)
                if new.commit == old.commit:
                    print(printable(f"{old.id} {_release(old)} is current."))
                    continue
                if new.changes or new.runs != old.runs:
                    _show(new)
                    if not confirm(f"Update {old.id}?", yes=yes):
                        failed = True
                        continue
                self._marketplaces.install(old.id, new.commit)
                print(printable(f"Updated {old.id} from {_release(old)} to {_release(new)}."))
            except DshError as error:
                failed = True
                tell(f"{old.id}: {error}")
        return int(failed)

    async def _fetch(self, id: str) -> MarketplacePlugin:
        """Fetch a plugin, and its marketplace only the first time."""
        name = id.partition("@")[2]
        plugin = await self._marketplaces.fetch(id, refresh=name not in self._refreshed)
        self._refreshed.add(name)
        return plugin

    def lines(self) -> tuple[list[tuple[str, ...]], list[str]]:
        """Return a line of `dsh plugin list` for each plugin, and the problems to show below."""
        plugins = self._marketplaces.installed()
        lines: list[tuple[str, ...]] = [
            (p.id, _release(p), "marketplace", p.contents, "PARTIAL" if p.problems else "ACTIVE")
            for p in plugins
        ]
        return lines, [f"{plugin.id}: {text}" for plugin in plugins for text in plugin.problems]

    async def manage(self, action: str, word: str) -> None:
        """Run `dsh plugin marketplace ACTION WORD`."""
        sources = self._marketplaces.sources()
        if action in ("add", "remove") and not word:
            raise ConfigError(f"name the marketplace: dsh plugin marketplace {action} ...")
        if action == "add":
            added = await self._marketplaces.add_source(word)
            amount = counted(len(added.plugins), "plugin")
            print(printable(f"Added {added.name}, which lists {amount}. Next:"))
            print(f"  dsh plugin marketplace list {added.name}\n  dsh plugin add NAME@{added.name}")
        elif action == "remove":
            self._marketplaces.remove_source(word)
            print(printable(f"Removed {word}."))
        elif word and word not in (source.name for source in sources):
            raise ConfigError(f"there is no marketplace {word!r}. Leave the name out to see all.")
        elif action == "update":
            for source in (source for source in sources if word in ("", source.name)):
                commit = (await self._marketplaces.add_source(source.name)).commit
                print(f"{source.name} is at {commit[:8]}.")
        elif word:
            plugins = next(source.plugins for source in sources if source.name == word)
            rows = [(f"{name}@{word}", text[:100]) for name, text in plugins.items()]
            print(table(("PLUGIN", "DESCRIPTION"), *rows))
        else:
            lines = [(s.name, str(len(s.plugins)), s.commit[:8], s.source) for s in sources]
            heading = ("MARKETPLACE", "PLUGINS", "COMMIT", "SOURCE")
            print(table(heading, *lines) if lines else "No marketplaces.")


def is_marketplace_id(spec: str) -> bool:
    """Tell `NAME@MARKETPLACE` from pip's `NAME@URL` and from `git@HOST:PATH`."""
    return bool(re.fullmatch(r"\w[\w.-]*@\w[\w.-]*", spec))


def _release(plugin: MarketplacePlugin) -> str:
    return f"{plugin.version} ({plugin.commit[:8]})".strip()


def _show(plugin: MarketplacePlugin) -> None:
    lines = [f"{plugin.id} {_release(plugin)}: {plugin.description}", f"It has {plugin.contents}."]
    if plugin.runs:
        lines.append("It will run or contact these. Hooks and MCP servers are outside the sandbox:")
        lines += [f"  {line}" for line in plugin.runs]
    else:
        lines.append("It runs nothing outside the sandbox.")
    if plugin.changes:
        lines.append("They may use any of its files. Since the installed version:")
        lines += [f"  {line}" for line in plugin.changes]
    lines += [f"Not used: {problem}" for problem in plugin.problems]
    print(printable("\n".join(line.replace("\n", "\n    ") for line in lines)), flush=True)
