"""Undoes what a command did to protected paths and git configs that the sandbox left open."""
