"""Sessions that work in a git worktree of their own."""
