"""The Terminal pane: the user's own shell in a session's workspace."""
