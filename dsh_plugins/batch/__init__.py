"""Runs tasks in copies of a workspace: batches, comparisons, mined tasks and `--best-of`."""
