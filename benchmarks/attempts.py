"""How long `--best-of` takes to make its copies of a large workspace, against a scripted model.

python benchmarks/attempts.py [--files N] [--best-of N]
"""

import argparse
import resource
import subprocess
import tempfile
import time
from pathlib import Path

from dsh_plugins.testing.harness import Harness
from dsh_plugins.testing.model_server import call, say


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=100_000)
    parser.add_argument("--best-of", type=int, default=1)
    args = parser.parse_args()
    asked_at = []

    def reply(request):
        asked_at.append(time.monotonic())
        return say("Done.") if request.tool_results() else call("bash", command="touch done")

    with tempfile.TemporaryDirectory() as folder, Harness(Path(folder)) as dsh:
        for number in range(args.files):
            dsh.file(f"src/{number // 100}/{number}.py", f"value = {number}\n")
        dsh.script(*[reply] * 2 * args.best_of)
        subprocess.run(["sync", "--file-system", folder], check=True)
        started = time.monotonic()
        done = dsh.run("headless", "Go", "--verify", "test -e done", f"--best-of={args.best_of}")
        ended = time.monotonic()
        assert done.returncode == 0, done.stderr
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    print(f"first request after {asked_at[0] - started:.1f} s, end after {ended - started:.1f} s")
    print(f"processor time: {used.ru_utime:.1f} s in dsh, {used.ru_stime:.1f} s in the kernel")


if __name__ == "__main__":
    main()
