"""The server: authentication, the slots that plugins fill, and the stream of updates to pages."""
