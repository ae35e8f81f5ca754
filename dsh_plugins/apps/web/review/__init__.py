"""Reviewing what a session has changed: reverting parts of it, and committing the rest."""
