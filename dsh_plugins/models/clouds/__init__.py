"""The clouds of Amazon, Google and Microsoft: their addresses, and their ways to sign in."""
