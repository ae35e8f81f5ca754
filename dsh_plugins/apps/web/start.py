"""The start screen: what a new session may choose, the demo, and a project's untrusted files."""

import tempfile
from pathlib import Path

from dsh_hookspecs import Json
from dsh_hookspecs.approval import Permission
from dsh_hookspecs.errors import DshError, ModelError
from dsh_hookspecs.models import EFFORTS, Llm, ModelConfig, Models
from dsh_hookspecs.orchestration import Modes, Plan
from dsh_hookspecs.trust import ProjectFile, Trust
from dsh_hookspecs.web import Page, Web
from dsh_hookspecs.worktrees import Worktrees
from dsh_plugins.apps.demo import script as demo_script
from dsh_plugins.apps.web.folders import folder_at
from dsh_plugins.apps.web.server.exchange import add_routes, route
from dsh_plugins.apps.web.session_views import Pickers, SessionViews
from dsh_plugins.apps.web.text.markup import visible
from dsh_plugins.kit import Context, inject, plugin


@plugin
class Start:
    ctx: Context = inject()
    web: Web = inject()
    session_views: SessionViews = inject()
    llm: Llm = inject()
    models: Models = inject()

    def apply(self, ctx: Context) -> None:
        self.web.publish("setup", self._setup)
        add_routes(self.web, self)

    def _setup(self, page: Page) -> Json | None:
        if page.session and page.memory.get("setup"):  # it changes in the settings, not here
            return None
        page.memory["setup"] = True
        flags, default = self.session_views.flags, self.models.default
        permission, modes = self.ctx.get(Permission), self.ctx.get(Modes)
        first = _config(model, default) if (model := flags.get("model")) else default
        missing = self._missing_key(first)
        ready = self.models.configured()
        has_demo = ready.pop(demo_script.MODEL, False)
        return {
            "cwd": str(self.ctx.launch.cwd),
            "model": first.name,
            "effort": flags.get("reasoning_effort") or default.reasoning_effort,
            # Looking a model up may load the price list, so skip those that lack their key.
            "models": [
                {"id": id, "ready": has_key, "efforts": self._efforts(id) if has_key else []}
                for id, has_key in ready.items()
            ],
            "missingKey": missing and missing | {"others": self.models.suggestions()},
            "permission": permission and (flags.get("permission") or permission.default),
            "mode": modes and (flags.get("mode") or modes.default),
            "modes": dict(modes.list()) if modes else {},
            "plan": self.ctx.get(Plan) is not None,
            "worktree": bool(flags.get("worktree")) if self.ctx.get(Worktrees) else None,
            "demo": has_demo,
        }

    def _efforts(self, model: str) -> list[str]:
        efforts = self.llm.route(_config(model, self.models.default)).model.efforts
        return list(EFFORTS if efforts is None else efforts)

    def _missing_key(self, config: ModelConfig) -> Json | None:
        try:
            provider = self.llm.route(config).provider
        except ModelError:
            return None
        if self.llm.has_key(provider):
            return None
        return {"name": provider.api_key_env, "provider": provider.display_name or provider.id}

    @route("POST /sessions")
    async def _new_session(self, pickers: Pickers, cwd: str = "") -> Json:
        folder = str(folder_at(cwd, self.ctx.launch))
        return {"id": (await self.session_views.start(folder, pickers.choices())).id}

    @route("POST /demo")
    async def _demo(self) -> Json:
        temporary = tempfile.TemporaryDirectory(prefix="dsh-demo-")
        folder = Path(await self.ctx.enter(temporary)).resolve()
        demo_script.make_project(folder)
        conversation = await self.session_views.start(
            str(folder), {"model": demo_script.MODEL, "worktree": False}
        )
        conversation.send(demo_script.TASK)
        return {"id": conversation.id}

    def _pending(self, folder: Path) -> list[ProjectFile]:
        trust = self.ctx.get(Trust)
        return [file for file in (trust.files(folder) if trust else ()) if file.state != "trusted"]

    @route("GET /trust")
    async def _untrusted(self, folder: str = "") -> list[Json]:
        files = self._pending(folder_at(folder, self.ctx.launch))
        return [
            file._asdict() | {"content": visible(file.content.decode(errors="replace"))}
            for file in files
        ]

    @route("POST /trust")
    async def _trust(self, folder: str, digests: list[str]) -> None:
        files = self._pending(path := folder_at(folder, self.ctx.launch))
        if [file.digest for file in files] != digests:
            raise DshError("the files have changed. Reload the page to read them.", "CHANGED")
        await self.ctx.require(Trust).grant(path, files)


def _config(model: str, default: ModelConfig) -> ModelConfig:
    provider, id = model.split("/", 1) if "/" in model else (default.provider, model)
    return ModelConfig(provider, id)
