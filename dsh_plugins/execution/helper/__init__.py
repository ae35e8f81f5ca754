"""The program that starts commands inside a sandbox. `helper_client` is the harness's end of it.

A sandbox is slow to set up and this is quick to ask, so one serves all commands of a policy.
It runs in a bare interpreter, where this is a top-level package. So its modules import each
other relatively, and otherwise only what costs nothing to import.
"""

READ, REWRITTEN, HELD = 1, 2, 4
"""What may have happened to a file that had no mask: it was read, it was written a second time,
or one of the sandbox's processes can go on writing it."""
