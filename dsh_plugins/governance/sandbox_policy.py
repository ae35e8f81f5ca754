"""The `sandbox_policy` service: what each agent may read and write."""

import itertools
import os
import sys
from argparse import ArgumentParser
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Annotated, get_args

from dsh_core import Loader
from dsh_hookspecs import Undo, events
from dsh_hookspecs.agents import SystemPrompt
from dsh_hookspecs.approval import Permission
from dsh_hookspecs.checks import Check
from dsh_hookspecs.execution import Mode, Policy
from dsh_hookspecs.trust import Trust
from dsh_plugins.kit import (
    Agent,
    ConfigError,
    Context,
    Registry,
    Service,
    ToolCall,
    hookimpl,
    inject,
    plugin,
    with_caller,
)
from dsh_plugins.kit.lineage import ancestry

SECRETS = (
    "~/.ssh",
    "~/.gnupg",
    "~/.aws",
    "~/.azure",
    "~/.kube",
    "~/.docker",
    "~/.netrc",
    "~/.pypirc",
    "~/.pgpass",
    "~/.git-credentials",
    "~/.vault-token",
    "~/.password-store",
    "~/.bash_history",
    "~/.zsh_history",
    "~/.config/gcloud",
    "~/.config/gh",
    "~/.config/git/credentials",
    "~/.cargo/credentials.toml",
    "~/.cache/huggingface/token",
    "~/.terraform.d/credentials.tfrc.json",
    "~/.local/share/keyrings",
    "~/.claude.json",
    "~/.claude/.credentials.json",
    "~/.codex/auth.json",
    "~/.pi/agent/auth.json",
    "~/.mozilla",
    "~/.config/google-chrome",
    "~/.config/chromium",
    "~/Library/Keychains",
    "/etc/shadow",
    "/etc/shadow-",
)
"""The home is closed as a whole. These stay closed when the user opens a folder around them."""

STARTUP_FILES = (
    "~/.bashrc",
    "~/.bash_profile",
    "~/.profile",
    "~/.zshrc",
    "~/.zshenv",
    "~/.zprofile",
    "~/.gitconfig",
    "~/.config/git",
    "~/.config/fish",
    "~/.config/systemd",
    "~/.config/autostart",
    "~/.claude/settings.json",
    "~/.codex/hooks.json",
    "~/.codex/config.toml",
)
"""Protected for the case that the workspace is the home folder."""

SKILL_FOLDERS = ("~/.claude/skills", "~/.agents/skills")
_PRIVATE = (".credentials.yaml", "web-token", "sessions", "checkpoints")
_PROMPTS = ("agents", "commands", "rules", "skills")
PRESETS: tuple[Mode, ...] = get_args(Mode)
"""From the narrowest to the widest."""

_EXPLANATIONS = {
    "read-only": "You can read files but change none; only $TMPDIR is writable.",
    "workspace-write": "You can write only in {workspace}, $TMPDIR and a private $HOME.",
    "danger-full-access": "There is no sandbox, so take care.",
}
Adjustment = Callable[[Agent, Policy], Policy]


def _is_plain_path(path: str) -> bool:
    needs_a_shell = path.startswith(("$", "~")) and path.partition("/")[0] != "~"
    return bool(path.strip()) and "*" not in path and not needs_a_shell


PlainPath = Annotated[str, Check(_is_plain_path, "one file or folder, without `*`, `$` or `~USER`")]


@plugin
class Policies(Service):
    name = "sandbox_policy"
    ctx: Context = inject()
    system_prompt: SystemPrompt = inject()
    mode: Mode = "workspace-write"
    writable: Sequence[PlainPath] = ()
    """Folders that may be written beside the workspace."""
    readable: Sequence[PlainPath] = ()
    """Files and folders in your home or in /tmp that commands may read."""
    secrets: Sequence[PlainPath] = ()
    """More paths that may not be read."""
    network: bool = True
    pass_env: Sequence[str] = ()
    """Variables that commands get although their names suggest a secret."""
    reveal_secrets: bool = False
    """Show the real values in `.env` files and the passwords inside variables, and not masks."""

    def apply(self, ctx: Context) -> None:
        self._protected = Registry[str]("protected path")
        self._adjustments = Registry[Adjustment]("adjustment")
        self._numbers = itertools.count()
        self._sources: tuple[object, tuple[str, ...]] = (None, ())
        self._linked = _linked_settings(ctx.launch.home)
        self.system_prompt.fact("workspace", self._explain)

    @with_caller
    def protect(self, caller: Context, path: str) -> Undo:
        return self._protected.add(caller, str(next(self._numbers)), path)

    @with_caller
    def adjust(self, caller: Context, change: Adjustment) -> Undo:
        return self._adjustments.add(caller, str(next(self._numbers)), change)

    def secret_paths(self) -> tuple[str, ...]:
        private = (path for path in self._linked if os.path.basename(path) in _PRIVATE)
        return *SECRETS, str(self.ctx.launch.home), *private, *self.secrets

    def preset(self, agent: Agent) -> Mode:
        parent, own = agent.options.parent, _logged_preset(agent)
        return _narrower(self.preset(parent), own) if parent else own

    def for_agent(self, agent: Agent) -> Policy:
        return self._policy(agent, None)

    def for_call(self, call: ToolCall) -> Policy:
        return self._policy(call.agent, call.granted)

    def _policy(self, agent: Agent, granted: str | None) -> Policy:
        home, trust = str(self.ctx.launch.home), self.ctx.get(Trust)
        root = ancestry(agent)[-1]
        choices = root.options.choices
        mode = checked_preset(granted) if granted in PRESETS else self.preset(agent)
        if agent.options.parent:
            mode = _narrower(mode, _logged_preset(agent))  # a child that was narrowed stays so
        opened = self._opened(root, granted)
        policy = Policy(
            mode,
            agent.session.info.cwd,
            writable=(*self.writable, *opened["writable"]),
            protected=(
                *STARTUP_FILES,
                *self._linked,
                *self._own_code(),
                *sorted(trust.in_use if trust else ()),
                *self._protected.values(agent.ctx).values(),
            ),
            secrets=self.secret_paths(),
            readable=(
                os.path.join(home, "skills"),
                *SKILL_FOLDERS,
                *_uploads(root, home),
                *self.readable,
                *opened["readable"],
            ),
            network=mode == PRESETS[-1] or (self.network and not choices.get("no_network")),
            pass_env=tuple(self.pass_env),
            session=root.id,
            state=os.path.join(home, "stand-in"),
            reveals_secrets=bool(
                self.reveal_secrets or choices.get("reveal_secrets") or granted == "secrets"
            ),
        )
        for change in self._adjustments.values(agent.ctx).values():
            policy = change(agent, policy)
        parent = agent.options.parent
        return _within(policy, self._policy(parent, granted)) if parent else policy

    def _opened(self, root: Agent, granted: str | None) -> dict[str, list[str]]:
        """List the paths that a flag, a rule such as `readable(~/data)` or a grant opens."""
        cwd, choices = str(self.ctx.launch.cwd), root.options.choices
        paths = {
            "readable": [*_from(cwd, choices.get("readable") or ())],
            "writable": [*_from(cwd, choices.get("writable") or ())],
        }
        permission = self.ctx.get(Permission)
        for rule in permission.rules(root.session.info.cwd) if permission else ():
            kind, _, path = rule.text.partition("(")
            if kind in paths and rule.verdict == "allow" and path.startswith(("/", "~")):
                paths[kind].append(path[:-1])
        kind, colon, path = (granted or "").partition(":")
        if kind in paths and colon:
            paths[kind].append(path)
        return paths

    def _own_code(self) -> tuple[str, ...]:
        """List the harness's own code, which needs protection if it lies in the workspace."""
        loader = self.ctx.get(Loader)
        if loader and self._sources[0] is not loader.composition:
            python = [os.path.dirname(sys.executable), f"{sys.prefix}/pyvenv.cfg"]
            python += [sys.executable, os.path.dirname(os.__file__)]
            python += [path for path in sys.path if path.endswith("-packages")]
            self._sources = loader.composition, (*python, *sorted(map(str, loader.sources())))
        return self._sources[1]

    def _explain(self, agent: Agent) -> str:
        policy = self.for_agent(agent)
        folders = ", ".join((policy.workspace, *policy.writable))
        limits = _EXPLANATIONS[policy.mode].format(workspace=folders)
        offline = "" if policy.network else " Commands have no network."
        return f"Working directory: {agent.cwd}\n{limits}{offline}"

    @hookimpl(tryfirst=True)
    async def agent_session_start(self, agent: Agent) -> None:
        """A resumed session keeps a narrower preset. A wider one must be asked for again."""
        preset = PRESETS[-1] if agent.options.parent else self.mode
        if agent.resumed and agent.session.last(events.PresetChosen):
            preset = _narrower(preset, _logged_preset(agent))
        preset = checked_preset(agent.options.choices.get("permission") or preset)
        if preset != _logged_preset(agent):
            agent.session.log(events.PresetChosen(preset=preset))
        offline = not self.network or agent.options.choices.get("no_network")
        if offline and preset == PRESETS[-1] and not agent.options.parent:
            agent.ctx.notice(f"the network stays on, since {preset} has no sandbox to close it.")

    @hookimpl
    def cli_options(self, parser: ArgumentParser) -> None:
        help = f"what the agent may change (default: {self.mode})"
        parser.add_argument("--permission", choices=PRESETS, help=help)
        help = "let it write in this folder too"
        parser.add_argument("--writable", action="append", metavar="FOLDER", help=help)
        help = "let its commands read this file or folder of your home"
        parser.add_argument("--readable", action="append", metavar="PATH", help=help)
        help = "show it the secrets in .env files and inside variables"
        parser.add_argument("--reveal-secrets", action="store_true", help=help)
        parser.add_argument("--no-network", action="store_true", help="keep its commands offline")


def _linked_settings(home: os.PathLike[str]) -> list[str]:
    """List the links in dsh's home, as into a repository of dotfiles, except those to prompts."""
    try:
        with os.scandir(home) as entries:
            links = [entry for entry in entries if entry.is_symlink()]
    except OSError:
        return []
    return sorted(e.path for e in links if e.name not in _PROMPTS and not e.name.endswith(".md"))


def checked_preset(name: object) -> Mode:
    if name not in PRESETS:
        raise ConfigError(f"there is no preset {name!r}. Choose from {', '.join(PRESETS)}.")
    return PRESETS[PRESETS.index(name)]


def _logged_preset(agent: Agent) -> Mode:
    """Read the preset from the log. Without one, use the shipped default or the parent's."""
    if logged := agent.session.last(events.PresetChosen):
        return checked_preset(logged.preset)
    return PRESETS[-1] if agent.options.parent else "workspace-write"


def _uploads(agent: Agent, home: str) -> list[str]:
    """List the session's upload folders. An imported log must not open any other folder."""
    saved = agent.session.last(events.UploadsSaved)
    paths = map(os.path.normpath, saved.folders if saved else ())
    return [path for path in paths if path.startswith(f"{home}/") and path.endswith("/uploads")]


def _narrower(one: Mode, other: Mode) -> Mode:
    return min(one, other, key=PRESETS.index)


def _from(folder: str, paths: Sequence[str]) -> tuple[str, ...]:
    return tuple(path if path.startswith("~") else os.path.join(folder, path) for path in paths)


@lru_cache(maxsize=64)
def _within(own: Policy, parent: Policy) -> Policy:
    """Limit a child's policy to its parent's, except that it may have its own workspace."""

    def closed(ours: tuple[str, ...], theirs: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(dict.fromkeys([*ours, *theirs, *_from(parent.workspace, theirs)]))

    def shared(ours: tuple[str, ...], theirs: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(item for item in ours if item in theirs)

    outer = parent.enclosure or parent.workspace
    return own._replace(
        mode=_narrower(own.mode, parent.mode),
        writable=shared(
            _from(parent.workspace, own.writable), _from(parent.workspace, parent.writable)
        ),
        protected=closed(own.protected, parent.protected),
        secrets=closed(own.secrets, parent.secrets),
        readable=shared(own.readable, parent.readable),
        network=own.network and parent.network,
        reveals_secrets=own.reveals_secrets and parent.reveals_secrets,
        pass_env=shared(own.pass_env, parent.pass_env),
        enclosure=outer if own.workspace.startswith(f"{outer}/") else "",
    )
