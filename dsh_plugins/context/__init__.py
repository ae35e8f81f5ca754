"""Instructions, skills and commands, and the compaction that keeps a history in its window."""
