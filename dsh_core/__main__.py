"""The entry point of `dsh` and `python -m dsh_core`."""

import gc
import io
import sys


def main() -> None:
    # Imports and session logs make many objects and few cycles, so look for cycles less often.
    gc.set_threshold(50_000)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="replace")
    from dsh_core.launcher import run

    code = run(sys.argv[1:])
    gc.freeze()  # everything is closed by now, so the interpreter need not look for cycles again
    sys.exit(code)


if __name__ == "__main__":
    main()
