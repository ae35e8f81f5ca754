"""The public parts of the local `fs` and `subprocess`, for a plugin that runs them elsewhere.

On the other machine, where no kernel runs, `LocalFs` and `LocalSubprocess` serve requests with a
`Sandbox` and a `Scratch` folder. In the harness, `watch_agents` tells the plugin's `subprocess`
when to inspect protected files, and `RedactedFile` keeps API keys out of its scratch files.
"""

from dsh_plugins.execution.local_fs import LocalFs
from dsh_plugins.execution.local_subprocess import LocalSubprocess, own_ripgrep
from dsh_plugins.execution.redacted_file import RedactedFile
from dsh_plugins.execution.sandbox import Backend, Sandbox
from dsh_plugins.execution.scratch import Scratch
from dsh_plugins.execution.watching import Inspection, Watched, watch_agents

__all__ = [
    "Backend",
    "Inspection",
    "LocalFs",
    "LocalSubprocess",
    "RedactedFile",
    "Sandbox",
    "Scratch",
    "Watched",
    "own_ripgrep",
    "watch_agents",
]
