"""The entry point of `dsh` and `python -m dsh_core`."""

import gc
import io
import sys


def main() -> None:
    gc.disable()  # until the app starts: importing makes many objects and little garbage
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="replace")
    from dsh_core.launcher import run

    code = run(sys.argv[1:])
    gc.freeze()  # or the interpreter would search it all for cycles on its way out
    sys.exit(code)


if __name__ == "__main__":
    main()
