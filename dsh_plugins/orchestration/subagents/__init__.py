"""Subagents: the service, its providers and the tools that delegate."""
