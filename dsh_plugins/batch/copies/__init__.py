"""Copies of a workspace for agents to work in, and the changes that were made in them."""
