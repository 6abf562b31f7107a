"""Runs a command in a fresh network namespace that has only `lo`, and writes down what it did with the network.

    unshare -rn python watch_network.py FINDINGS.json COMMAND...

Nothing can leave the namespace, and the kernel counts each attempt as a missing route.
"""

import fcntl
import json
import socket
import struct
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil

SET_INTERFACE_FLAGS, UP = 0x8914, 1


def missing_routes():
    names, values = (line.split() for line in Path("/proc/net/snmp").read_text().splitlines()[:2])
    count = int(values[names.index("OutNoRoutes")])
    if (six := Path("/proc/net/snmp6")).exists():
        count += int(dict(map(str.split, six.read_text().splitlines()))["Ip6OutNoRoutes"])
    return count


def main(findings, *command):
    with socket.socket() as probe:
        # While `lo` is down, even loopback has no route: that shows whether this kernel's counter works.
        with suppress(OSError):
            probe.connect(("127.0.0.1", 9))
        before = missing_routes()
        fcntl.ioctl(probe, SET_INTERFACE_FLAGS, struct.pack("16sH22x", b"lo", UP))
    process, listening = subprocess.Popen(command), set()
    while process.poll() is None:
        listening |= {c.laddr.ip for c in psutil.net_connections("tcp") if c.status == psutil.CONN_LISTEN}
        time.sleep(0.5)
    seen = {"counter_works": before > 0, "attempts": missing_routes() - before, "listening": sorted(listening)}
    Path(findings).write_text(json.dumps(seen))
    sys.exit(process.returncode)


if __name__ == "__main__":
    main(*sys.argv[1:])
