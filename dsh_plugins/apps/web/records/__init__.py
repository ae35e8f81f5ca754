"""Turns a transcript's items into the records that the chat and the trajectory show."""
