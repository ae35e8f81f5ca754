"""The `modes` service. A mode is a file of rows, mounted once, in a scope that sessions share."""

from argparse import ArgumentParser
from collections.abc import Iterable
from pathlib import Path

import trio

from dsh_core import Loader
from dsh_core.files import read_bytes
from dsh_core.wording import nearest
from dsh_hookspecs import Undo, events
from dsh_hookspecs.agents import AgentOptions
from dsh_hookspecs.events import Event
from dsh_hookspecs.execution import SandboxPolicy
from dsh_hookspecs.sessions import Sessions
from dsh_plugins.kit import (
    Agent,
    ConfigError,
    Context,
    Registry,
    Service,
    hookimpl,
    inject,
    plugin,
    with_caller,
)

STANDARD = "standard"
_OWN_ROWS_ONLY = "A mode cannot change the profile's rows; its row mode-profile can `deny` tools."
_SHIPPED = Path(__file__).parent.parent / "bundles/modes"


class _Mounted:
    def __init__(self, name: str, texts: list[bytes], ctx: Context) -> None:
        self.name, self.texts, self.ctx = name, texts, ctx
        self.sessions = 0

    def leave(self) -> None:
        self.sessions -= 1


@plugin
class ModeFiles(Service):
    name = "modes"
    ctx: Context = inject()
    sessions: Sessions = inject()
    default: str = STANDARD

    def apply(self, ctx: Context) -> None:
        self.folder = ctx.launch.home / "modes"
        self._registered = Registry[Path]("mode")
        self._mounted: list[_Mounted] = []
        self._mounting = trio.Lock()

    @with_caller
    def register(self, caller: Context, name: str, path: Path) -> Undo:
        return self._registered.add(caller, name, path)

    def of(self, agent: Agent) -> str:
        return mode.name if (mode := self._above(agent)) else STANDARD

    def _above(self, agent: Agent) -> "_Mounted | None":
        chain = agent.ctx.scope.chain
        return next((mode for mode in self._mounted if mode.ctx.scope in chain), None)

    async def load(self, name: str) -> Context:
        return (await self._current(name)).ctx

    async def _current(self, name: str) -> _Mounted:
        """Return a mode, mounted anew if its files have changed. Running sessions keep theirs."""
        files = self.files()
        if name not in files:
            hint = f"{nearest(name, files)} Your own go in {self.folder}/NAME.yml."
            raise ConfigError(f"there is no mode {name!r}.{hint}")
        async with self._mounting:
            texts = [read_bytes(path) for path in files[name]]
            for mode in self._mounted[:]:
                is_outdated = mode.texts != texts if mode.name == name else mode.name not in files
                if is_outdated and not mode.sessions:
                    self._mounted.remove(mode)
                    await mode.ctx.dispose()
            for mode in self._mounted:
                if (mode.name, mode.texts) == (name, texts):
                    return mode
            self._mounted.append(_Mounted(name, texts, await self._mount(files[name])))
            return self._mounted[-1]

    @hookimpl(trylast=True)
    async def kernel_booted(self) -> None:
        """Check `default` now, when every plugin has registered its modes."""
        if self.default != STANDARD and self.default.lower() not in (files := self.files()):
            problem = f"there is no mode {self.default!r}.{nearest(self.default, files)}"
            raise ConfigError(f"config.default of the row {self.ctx.name}: {problem}")

    @hookimpl
    def cli_options(self, parser: ArgumentParser) -> None:
        help = f"standard, ptc, minimal, creative or one of your own (default: {self.default})"
        parser.add_argument("--mode", metavar="NAME", help=help)

    @hookimpl
    async def agent_scope(self, options: AgentOptions) -> Context | None:
        if options.parent:
            return mode.ctx if (mode := self._above(options.parent)) else None
        name = self._choose(options)
        if name == STANDARD and not (self.folder.exists() or self._registered.values(self.ctx)):
            return None  # it has no rows of its own, so the usual start pays nothing
        mode = await self._current(name)
        mode.sessions += 1  # before it starts, so that an edit meanwhile does not unload the mode
        return mode.ctx

    @hookimpl
    async def agent_disposed(self, agent: Agent) -> None:
        if not agent.options.parent and (mode := self._above(agent)):
            agent.ctx.on_unload(mode.leave)

    @hookimpl
    async def agent_session_start(self, agent: Agent) -> None:
        if (name := self.of(agent)) != STANDARD and not agent.session.last(events.ModeSelected):
            agent.session.log(events.ModeSelected(agent_preset=name))

    def _choose(self, options: AgentOptions) -> str:
        wanted: str = (options.choices.get("mode") or "").lower()
        if options.resume and options.session_id:
            own = _logged_mode(self.sessions.read(self.sessions.find(options.session_id)))
        elif options.seed:
            own = _logged_mode(options.seed)
        else:
            return wanted or self.default.lower()
        if wanted not in ("", own):
            raise ConfigError(f"this session runs in the mode {own}. Start a new one for {wanted}.")
        return own

    async def _mount(self, files: Iterable[Path]) -> Context:
        scope = await self.ctx.branch()
        try:
            mount = await self.ctx.require(Loader).attach(scope, *files)
        except BaseException as error:
            with trio.CancelScope(shield=True):
                await scope.dispose()
            if isinstance(error, ConfigError) and "there is no row" in str(error):
                raise ConfigError(f"{error} {_OWN_ROWS_ONLY}") from None
            raise
        code = [row.code.source for row, _ in mount.walk() if row.code and row.code.source]
        if policy := self.ctx.get(SandboxPolicy):
            for path in (*files, *code):
                scope.on_unload(policy.protect(str(path)))
        return scope

    def files(self) -> dict[str, list[Path]]:
        """Return each mode's files. A user's file patches the mode of its name, or adds one."""
        files: dict[str, list[Path]] = {}
        added = self._registered.values(self.ctx).items()
        for name, path in (*_yaml_in(_SHIPPED), *added, *_yaml_in(self.folder)):
            files.setdefault(name.lower(), []).append(path)
        return files

    def list(self) -> dict[str, str]:
        return {name: _summary(paths[0]) for name, paths in self.files().items()}


def _yaml_in(folder: Path) -> list[tuple[str, Path]]:
    paths = (path for path in sorted(folder.glob("[!.]*")) if path.is_file())
    return [(path.stem, path) for path in paths if path.suffix.lower() in (".yml", ".yaml")]


def _logged_mode(log: Iterable[Event]) -> str:
    for event in log:
        if selected := event.read(events.ModeSelected):
            return selected.agent_preset
        if event.type == events.TurnStarted.type:
            break
    return STANDARD


def _summary(path: Path) -> str:
    """Return the comment on a mode file's first line."""
    line = read_bytes(path).decode("utf-8-sig", "replace").lstrip().partition("\n")[0]
    return line.lstrip("# ").strip() if line.startswith("#") else ""
