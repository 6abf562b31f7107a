"""Outlives a driver, even a killed one, to end what is left of its private Ray and delete its scratch folder.

It runs as a script. Its standard input lists Ray's processes, and closes when the driver has gone.
"""

import shutil
import sys
from contextlib import suppress

import psutil


def main(scratch: str) -> None:
    # psutil notes when each began, and so never signals a later process that has the same id.
    started = []
    for line in sys.stdin:
        with suppress(psutil.Error):
            started.append(psutil.Process(int(line)))
    for process in started:
        with suppress(psutil.Error):
            process.kill()
    shutil.rmtree(scratch, ignore_errors=True)


if __name__ == "__main__":
    main(sys.argv[1])
