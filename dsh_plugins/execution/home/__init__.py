"""The home folder that commands get in place of the user's own."""
