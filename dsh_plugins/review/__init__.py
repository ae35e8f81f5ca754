"""`dsh review` and `/review`: a read-only review of a branch or of the uncommitted changes."""
