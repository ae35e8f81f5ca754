"""The test kit: a real tree or command, a scripted model and a scratch home."""

from dsh_plugins.testing.harness import Harness, Turn, execute, run_command
from dsh_plugins.testing.model_server import Reply, Request, call, fail, say

__all__ = ["Harness", "Reply", "Request", "Turn", "call", "execute", "fail", "run_command", "say"]
