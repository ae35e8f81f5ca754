"""The plugins that one agent has written. Their source is logged, but a resume starts none."""

import os
import sys
import unicodedata
from types import CodeType, ModuleType
from typing import NamedTuple

import trio

from dsh_core import Fiber
from dsh_core.wording import describe, nearest
from dsh_hookspecs.events import Event, PluginDefined
from dsh_hookspecs.sessions import Session
from dsh_plugins.kit import Context, ToolError
from dsh_plugins.kit.folds import EventFold

MAX_CHARACTERS = 200_000
Versions = dict[str, list[PluginDefined]]


class _Running(NamedTuple):
    version: int
    fiber: Fiber


def _note(versions: Versions, event: Event) -> None:
    if (defined := event.read(PluginDefined)) and defined.code is not None:
        versions.setdefault(defined.plugin_id, []).append(defined)
    elif defined:
        del versions[defined.plugin_id]


class AgentPlugins:
    def __init__(self, ctx: Context, session: Session) -> None:
        self._ctx, self._session = ctx, session
        self._fold = EventFold[Versions](dict, _note)
        self._running: dict[str, _Running] = {}

    def versions(self) -> Versions:
        return self._fold(self._session)

    def describe(self) -> str:
        lines = []
        for name, versions in self.versions().items():
            state = "stopped"
            if running := self._running.get(name):
                state = f"version {running.version} {running.fiber.state.name}"
            lines.append(f"{name} ({len(versions)} defined, {state}): {self.purpose(name)}")
        return "\n".join(lines) or "none"

    def purpose(self, name: str) -> str:
        return next((v.purpose for v in reversed(self._versions_of(name)) if v.purpose), "")

    def source(self, name: str, version: int = 0) -> tuple[int, str]:
        versions = self._versions_of(name)
        if not 0 <= version <= len(versions):
            raise ToolError(f"{name} has the versions 1 to {len(versions)}.", "UNKNOWN_PLUGIN")
        return version or len(versions), versions[version - 1].code or ""

    def define(self, name: str, code: str, purpose: str) -> int:
        code = code.replace("\r\n", "\n")
        _check_readable(code)
        _compiled(name, code)
        self._session.log(PluginDefined(plugin_id=name, purpose=purpose, code=code))
        return len(self.versions()[name])

    async def run(self, name: str, version: int, seconds: float) -> None:
        """Run a version. If it fails to load, restore the version that ran before."""
        before = self._running.get(name)
        await self.stop(name)
        if problem := await self._mount(name, version, seconds):
            if before and not await self._mount(name, before.version, seconds):
                problem += f"\nVersion {before.version} runs again."
            raise ToolError(problem, "PLUGIN_FAILED")

    async def stop(self, name: str) -> None:
        self._versions_of(name)
        if running := self._running.pop(name, None):
            await running.fiber.dispose()

    async def undefine(self, name: str) -> None:
        await self.stop(name)
        self._session.log(PluginDefined(plugin_id=name))

    def _versions_of(self, name: str) -> list[PluginDefined]:
        if name not in (versions := self.versions()):
            problem = f"you have defined no plugin {name!r}.{nearest(name, versions)}"
            raise ToolError(problem, "UNKNOWN_PLUGIN")
        return versions[name]

    async def _mount(self, name: str, version: int, seconds: float) -> str | None:
        """Mount a version. If that fails, undo it all and return what went wrong."""
        code = _compiled(name, self.source(name, version)[1])
        module = ModuleType(f"dsh_defined_{os.urandom(4).hex()}")
        module.__file__ = code.co_filename
        parts: list[Fiber] = []

        def load() -> ModuleType:
            exec(code, vars(module))
            return module

        def holder(ctx: Context) -> None:
            sys.modules[module.__name__] = module  # attrs and typing look for it there
            ctx.on_unload(lambda: sys.modules.pop(module.__name__))
            parts.append(ctx.fork())
            parts[0].configure(load, dict)

        fiber = self._ctx.plugin(holder, id=name)
        problem: str | None = f"{name} did not load in {seconds:g} s."
        try:
            with trio.move_on_after(seconds):
                await fiber
                problems = await fiber.problems()
                problems += [part.explain() for part in parts if not (part.active or part.error)]
                problem = "\n".join(problems) or None
        finally:
            if problem:
                with trio.CancelScope(shield=True):
                    await fiber.dispose()
        if not problem:
            self._running[name] = _Running(version, fiber)
        return problem


def _check_readable(code: str) -> None:
    """Refuse code that could hide or reorder text, so that the user sees what will run."""
    if len(code) > MAX_CHARACTERS:
        raise ToolError(f"the code is over {MAX_CHARACTERS:,} characters long.", "INVALID_ARGS")
    for character in set(code) - {"\n", "\t"}:
        if unicodedata.category(character) in ("Cc", "Cf", "Zl", "Zp"):
            raise ToolError(f"write the invisible {character!a} as an escape.", "INVALID_ARGS")


def _compiled(name: str, code: str) -> CodeType:
    try:
        return compile(code, f"{name}.py", "exec", dont_inherit=True)
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        raise ToolError(describe(error), "INVALID_CODE") from None
