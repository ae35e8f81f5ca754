"""What dsh knows of Claude Code's settings, rules, Markdown files, plugins and sessions."""
