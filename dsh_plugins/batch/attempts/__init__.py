"""`--best-of` and `--escalate`: several attempts at a task, of which one is applied."""
