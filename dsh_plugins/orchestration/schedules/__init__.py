"""Prompts that a session receives later: once, at an interval, or by a cron line."""
