"""The `pwsh` tool."""

from dsh_hookspecs.execution import Policy
from dsh_plugins.tools.shell import Shell, shell_tool

# By default, PowerShell turns every failing program's exit code into 1.
_PASS_EXIT_CODE = "\nif (-not $?) { exit ($LASTEXITCODE ? $LASTEXITCODE : 1) }"


class Pwsh(Shell):
    pwsh = shell_tool("pwsh", "PowerShell", "powershell")

    def argv(self, command: str, policy: Policy) -> list[str]:
        return ["pwsh", "-NoProfile", "-NonInteractive", "-Command", command + _PASS_EXIT_CODE]
