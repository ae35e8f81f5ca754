"""What dsh knows of Codex's settings, rules, Markdown files, plugins and sessions."""
