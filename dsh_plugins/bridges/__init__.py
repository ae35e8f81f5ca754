"""Connects dsh to other programs, and to what users have set up for other coding agents.

- `mcp` and `lsp` are the clients of those two protocols.
- `hooks` runs the hooks of Claude Code and Codex.
- `claude_code` and `codex` read each product's files.
- `setups` combines what those two find, imports it, and installs plugins from marketplaces.
"""
