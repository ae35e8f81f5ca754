"""How the file tools find a place in a file, change it and report the outcome."""
