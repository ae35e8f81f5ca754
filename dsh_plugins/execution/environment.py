"""The environment that commands get."""

from collections.abc import Callable, Mapping

from dsh_core.secrets import names_a_secret
from dsh_hookspecs.execution import Policy

_SOCKET_VARIABLES = frozenset({"SSH_AUTH_SOCK", "DBUS_SESSION_BUS_ADDRESS", "DOCKER_HOST", "TMUX"})
_CACHES = {
    "XDG_CACHE_HOME": "",
    "PIP_CACHE_DIR": "pip",
    "UV_CACHE_DIR": "uv",
    "npm_config_cache": "npm",
    "YARN_CACHE_FOLDER": "yarn",
    "GOCACHE": "go-build",
}


def command_environment(
    env: Mapping[str, str], policy: Policy, temp: str, is_key: Callable[[str], bool]
) -> dict[str, str]:
    """Build a command's environment: no secrets, and temporary files and caches in `temp`."""
    confined = policy.mode != "danger-full-access"

    def passes(name: str) -> bool:
        if name in policy.pass_env or name.startswith("GIT_CONFIG_KEY_"):
            return True
        if name == "SSH_CLIENT":  # it would make each `bash -c` run ~/.bashrc
            return False
        if name in _SOCKET_VARIABLES:
            return not confined
        return not (name.startswith("DSH_") or names_a_secret(name) or is_key(env[name]))

    variables = {name: value for name, value in env.items() if passes(name)}
    if confined:
        variables |= {name: f"{temp}/.cache/{folder}" for name, folder in _CACHES.items()}
    return variables | dict.fromkeys(("TMPDIR", "TMP", "TEMP"), temp)
