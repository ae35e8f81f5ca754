"""The Plugins section of the settings: the live tree, with switches and config forms."""

from dsh_core import Loader
from dsh_core.files import parse_yaml
from dsh_core.hiding import HIDDEN
from dsh_core.inventory import RowInfo, app_rows
from dsh_core.profiles import compose, user_files, walk
from dsh_core.wording import snake_case
from dsh_hookspecs import Json
from dsh_hookspecs.errors import ConfigError, DshError
from dsh_hookspecs.web import Web
from dsh_plugins.apps.web import STATIC
from dsh_plugins.apps.web.server.exchange import add_routes, route
from dsh_plugins.apps.web.session_views import SessionViews
from dsh_plugins.apps.web.settings.patch_file import Setting, save
from dsh_plugins.apps.web.settings.row_facts import contributions, summary_of
from dsh_plugins.kit import Context, hookimpl, inject, plugin

_NEEDED_FOR_A_CHAT = {"web-start", "web-chat", "web-actions", "web-session-state", "web-prompts"}


@plugin
class PluginTree:
    ctx: Context = inject()
    web: Web = inject()
    loader: Loader = inject()

    def apply(self, ctx: Context) -> None:
        self._revision = 0
        self._facts: tuple[object, Json] = None, {}
        script, style = STATIC / "settings/plugins.js", STATIC / "settings/settings.css"
        self.web.add("settings", "plugins", title="Plugins", order=20, script=script, style=style)
        self.web.publish("plugins", lambda page: None if page.session else self._revision)
        add_routes(self.web, self)

    @hookimpl
    def internal_status(self) -> None:
        self._revision += 1
        self.web.refresh()

    @route("GET /plugins")
    async def _tree(self) -> Json:
        loader, needed = self.loader, app_rows(self.ctx) | _NEEDED_FOR_A_CHAT
        # Every row that a user has changed counts as required, which makes none of them a guard.
        shipped = compose(
            loader.profile._replace(layers="none"), [], self.ctx.launch, loader.installed
        )
        guards = {row.id for row in walk(shipped.rows) if row.required}
        rows = [
            row._asdict()
            | {"fields": [field._asdict() for field in row.fields], "locked": row.id in needed}
            | {"config": {snake_case(key): value for key, value in row.config.items()}}
            | {"guard": row.id in guards, "summary": summary_of(loader, row.name)}
            for row in loader.inventory()
        ]
        return {"rows": rows, "file": str(user_files(self.loader.profile, self.ctx.launch)[0])}

    @route("GET /contributions")
    async def _contributions(self, fresh: str = "") -> Json:
        if fresh or self._facts[0] is not self.loader.composition:
            self._facts = self.loader.composition, await contributions(self.ctx)
        return self._facts[1]

    @route("POST /default-mode")
    async def _set_default_mode(self, name: str) -> None:
        await save(self.loader, [Setting("modes", ("merge", "default"), name)])
        if views := self.ctx.get(SessionViews):
            views.flags["mode"] = None  # the user's later choice replaces --mode

    def _dependents(self, row: RowInfo) -> list[str]:
        """Name the rows that need this one, before a reload would stop them and their turns."""
        others = [r for r in self.loader.inventory() if r.id not in (row.id, *row.members)]
        lost = set(row.provides).difference(*(other.provides for other in others))
        return [other.id for other in others if lost.intersection(other.inject)]

    @route("POST /plugins/{id:path}")
    async def _change(
        self,
        id: str,
        enabled: bool | None = None,
        values: Json | None = None,
        texts: dict[str, str] | None = None,
    ) -> Json:
        """Switch a row, or set its config from JSON `values` and YAML `texts`. Null resets."""
        if (row := next((row for row in self.loader.inventory() if row.id == id), None)) is None:
            raise DshError(f"there is no row {id!r}.", "NOT_FOUND")
        if enabled is not None:
            if id in app_rows(self.ctx) or (id in _NEEDED_FOR_A_CHAT and not enabled):
                raise ConfigError(f"this page needs {id!r}. Switch it in a patch file.")
            if not enabled and (users := self._dependents(row)):
                raise ConfigError(
                    f"{id!r} is needed by {', '.join(users)}. Switch those off first."
                )
            return await save(self.loader, [Setting(id, ("disabled",), not enabled)])
        typed = {key: parse_yaml(text, key).value for key, text in (texts or {}).items()}
        settings = []
        for key, value in (typed | (values or {})).items():
            if HIDDEN in str(value):
                raise ConfigError(f"{key} holds a secret, so edit it in {row.origin}.")
            if value is not None:
                self.loader.check_value(id, key, value)
            # `merge` would keep the keys that were taken out of a mapping.
            steps = [None, value] if isinstance(value, dict) else [value]
            settings += [Setting(id, ("merge", key), step) for step in steps]
        return await save(self.loader, settings)
