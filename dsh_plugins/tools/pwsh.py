"""The `pwsh` tool."""

from functools import partial
from typing import Annotated

from dsh_plugins.kit import ToolCall, tool
from dsh_plugins.kit.calls import guess_action
from dsh_plugins.tools import WiderMode
from dsh_plugins.tools.shell import Shell, ShellResult

# PowerShell does not start unless it can write its data folder. The user's modules stay in reach.
_WITH_OWN_DATA = (
    'PSModulePath="${XDG_DATA_HOME:-$HOME/.local/share}/powershell/Modules:$PSModulePath"'
    ' XDG_DATA_HOME="$TMPDIR/.data" exec "$@"'
)
# Left to itself, PowerShell turns every failing program's exit code into 1.
_PASS_EXIT_CODE = "\nif (-not $?) { exit ($LASTEXITCODE ? $LASTEXITCODE : 1) }"


class Pwsh(Shell):
    @tool(sandboxed=True, describe=partial(guess_action, kind="execute", language="powershell"))
    async def pwsh(
        self,
        call: ToolCall,
        command: str,
        description: str = "",
        timeoutMs: Annotated[float | None, {"minimum": 0}] = None,
        workdir: str = "",
        run_in_background: bool = False,
        sandbox_permissions: WiderMode = None,
        justification: str = "",
    ) -> ShellResult:
        """Run a command in a new PowerShell, with no input. Long output is cut, and saved to a
        file. Set sandbox_permissions only after the sandbox refused: it asks the user."""
        argv = ["pwsh", "-NoProfile", "-NonInteractive", "-Command", command + _PASS_EXIT_CODE]
        if self.sandbox_policy.for_call(call).mode != "danger-full-access":
            argv = ["sh", "-c", _WITH_OWN_DATA, "sh", *argv]
        return await self.run(call, argv, workdir, timeoutMs, run_in_background)
