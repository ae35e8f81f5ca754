"""The parts of the terminal app that are plugins on its `terminal` service, one row each."""
