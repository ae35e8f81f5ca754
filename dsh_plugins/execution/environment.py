"""The environment that commands get."""

import os
from collections.abc import Callable, Mapping

from dsh_core.secrets import masked_text, names_a_secret
from dsh_hookspecs.execution import Policy
from dsh_plugins.execution.access import Level
from dsh_plugins.execution.home.tool_settings import MOVED_BY
from dsh_plugins.execution.views import View

_SOCKET_VARIABLES = frozenset({"SSH_AUTH_SOCK", "DBUS_SESSION_BUS_ADDRESS", "DOCKER_HOST", "TMUX"})
_STORES = ("CARGO_HOME", "GRADLE_USER_HOME", "PNPM_HOME", "HF_HOME", "COREPACK_HOME", "PIPX_HOME")
_WORDS_FOR_A_STORE = (
    *("XDG_", "CACHE", "GOPATH", "GOBIN", "STORE_DIR", "TARGET_DIR", "TOOL_DIR", "BIN_DIR"),
    "CONFIG_PREFIX",
)
_OWN_PROGRAMS = (".local/bin", ".cargo/bin", "go/bin", ".local/share/pnpm")
_UNATTENDED = {"GIT_EDITOR": "true", "GIT_TERMINAL_PROMPT": "0"}
"""Nobody is there to close an editor or to type a password."""


def command_environment(
    env: Mapping[str, str], policy: Policy, view: View, temp: str, is_key: Callable[[str], bool]
) -> dict[str, str]:
    """Build a command's environment: no secrets, and a home and a temporary folder of its own."""
    confined = policy.mode != "danger-full-access"
    env = {**env, **dict(text.partition("=")[::2] for text in policy.variables)}
    if policy.program_folders:
        env["PATH"] = os.pathsep.join([env.get("PATH", os.defpath), *policy.program_folders])

    def passes(name: str, value: str) -> bool:
        if name in policy.pass_env or name.startswith("GIT_CONFIG_KEY_"):
            return True
        if name == "SSH_CLIENT":  # it would make each `bash -c` run ~/.bashrc
            return False
        if name == "GIT_SEQUENCE_EDITOR":  # it outranks GIT_EDITOR
            return False
        if name in _SOCKET_VARIABLES:
            return not confined
        if confined and is_out_of_reach(name, value):  # the tool then uses the stand-in home
            return False
        return not (name.startswith("DSH_") or names_a_secret(name) or is_key(value))

    def is_out_of_reach(name: str, value: str) -> bool:
        if not value.startswith("/"):
            return False
        if name.upper() in MOVED_BY.values():
            return view.access.level(os.path.realpath(value)) is Level.HIDDEN
        is_store = name in _STORES or any(word in name.upper() for word in _WORDS_FOR_A_STORE)
        is_store = is_store and not name.endswith("_DIRS")
        return is_store and view.access.level(os.path.realpath(value)) is not Level.WRITE

    variables = {name: value for name, value in env.items() if passes(name, value)}
    if confined and not policy.reveals_secrets:
        variables |= {n: masked_text(v) for n, v in variables.items() if n not in policy.pass_env}
    if confined:
        own = (f"{view.home}/{folder}" for folder in _OWN_PROGRAMS)
        path = os.pathsep.join([env.get("PATH", os.defpath), *own])
        variables = _defaults_for(view.home) | variables | {"HOME": view.home, "PATH": path}
    return variables | _UNATTENDED | dict.fromkeys(("TMPDIR", "TMP", "TEMP"), temp)


def _defaults_for(home: str) -> dict[str, str]:
    """Give the settings of the few tools that $HOME alone does not lead to the stand-in."""
    return {
        # No hard link reaches from the home into the workspace, which is another mount. uv would
        # warn of that each time, and pnpm would put its store into the workspace.
        "UV_LINK_MODE": "copy",
        "PNPM_HOME": f"{home}/.local/share/pnpm",
        # Java takes the home from the account.
        "GRADLE_USER_HOME": f"{home}/.gradle",
        "MAVEN_OPTS": f"-Duser.home={home}" * (" " not in home),
    }
