"""How the file tools find a place in a file, change it and report the outcome."""

JOURNAL_FOLDER = "unfinished-patches"
"""The folder in dsh's home that records each patch of several files while it is applied."""
