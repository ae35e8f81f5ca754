"""The names that most plugins need. Every module of this package is public too."""

from dsh_core import Context, Registry, Service, hookimpl, hookspec, inject, plugin, with_caller
from dsh_hookspecs.agents import Agent, Reject, TurnEnd
from dsh_hookspecs.errors import ConfigError, ToolError
from dsh_hookspecs.messages import Message
from dsh_hookspecs.tools import Allow, Ask, Deny, ToolCall, ToolResult
from dsh_plugins.kit.function_tools import FunctionTool, tool

__all__ = [
    "Agent",
    "Allow",
    "Ask",
    "ConfigError",
    "Context",
    "Deny",
    "FunctionTool",
    "Message",
    "Registry",
    "Reject",
    "Service",
    "ToolCall",
    "ToolError",
    "ToolResult",
    "TurnEnd",
    "hookimpl",
    "hookspec",
    "inject",
    "plugin",
    "tool",
    "with_caller",
]
