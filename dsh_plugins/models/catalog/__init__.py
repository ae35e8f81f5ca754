"""What is known about providers and their models, and where each fact comes from."""
