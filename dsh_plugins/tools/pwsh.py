"""The `pwsh` tool."""

from dsh_hookspecs.execution import Policy
from dsh_plugins.tools.shell import Shell, shell_tool

# PowerShell does not start unless it can write its data folder. The user's modules stay in reach.
_WITH_OWN_DATA = (
    'PSModulePath="${XDG_DATA_HOME:-$HOME/.local/share}/powershell/Modules:$PSModulePath"'
    ' XDG_DATA_HOME="$TMPDIR/.data" exec "$@"'
)
# Left to itself, PowerShell turns every failing program's exit code into 1.
_PASS_EXIT_CODE = "\nif (-not $?) { exit ($LASTEXITCODE ? $LASTEXITCODE : 1) }"


class Pwsh(Shell):
    pwsh = shell_tool("pwsh", "PowerShell", "powershell")

    def argv(self, command: str, policy: Policy) -> list[str]:
        argv = ["pwsh", "-NoProfile", "-NonInteractive", "-Command", command + _PASS_EXIT_CODE]
        is_confined = policy.mode != "danger-full-access"
        return ["sh", "-c", _WITH_OWN_DATA, "sh", *argv] if is_confined else argv
