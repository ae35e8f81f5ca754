"""The test kit: a real tree or command, a scripted model and a scratch home."""

from dsh_plugins.testing.harness import Harness, Turn, execute, run_command
from dsh_plugins.testing.model_server import Reply, Request, call, fail, say
from dsh_plugins.testing.terminal import TerminalWindow, open_terminal

__all__ = [
    "Harness",
    "Reply",
    "Request",
    "TerminalWindow",
    "Turn",
    "call",
    "execute",
    "fail",
    "open_terminal",
    "run_command",
    "say",
]
