"""Several hosts on one machine. Each has a network namespace, and a folder that no other can see.

They hang on a switch in a namespace of its own, which has no way out.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import psutil

from qe_ray.cluster.runtime.session import loopback_environment
from support.processes import kill, wait_for

RAY_PORT, S3_PORT = 6379, 8333
_SWITCH = "ip link add name switch up type bridge"
# `ray start` refuses to join a cluster under the settings that confine Ray.
_RAY_NODE = """
import json, signal, sys
from ray._private.node import Node
from ray._private.parameter import RayParams
given = json.loads(sys.argv[1])
settings = RayParams(**given, include_dashboard=False, object_store_memory=80 * 2**20)
node = Node(settings, head="gcs_address" not in given)
signal.pause()
"""


def missing():
    """What this machine lacks for them."""
    if lacking := [program for program in ("unshare", "nsenter", "ip", "weed") if not shutil.which(program)]:
        return " and ".join(lacking)
    probe = subprocess.run(["unshare", "-rn", "sh", "-c", _SWITCH], capture_output=True)
    return "the right to make network namespaces" if probe.returncode else None


@dataclass
class Host:
    ip: str
    # Put before a command, runs it on this host.
    wrapper: list
    env: dict
    servers: list

    def run(self, *command):
        done = subprocess.run([*self.wrapper, *command], env=os.environ | self.env, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def serve(self, *command):
        self.servers.append(psutil.Popen([*self.wrapper, *command], env=os.environ | self.env))

    def processes(self):
        return [one for server in self.servers if server.poll() is None for one in (server, *server.children(True))]

    def die(self):
        kill(self.processes())
        for server in self.servers:
            server.wait()


class Network:
    def __init__(self):
        # Sockets live under this folder, and their paths are limited to about 100 bytes.
        self._folder = tempfile.TemporaryDirectory(prefix="qe-", dir="/tmp")
        self._holders, self._hosts, self.own = [], [], Path(self._folder.name)
        self._env = loopback_environment(self.own) | {"RAY_TMPDIR": str(self.own), "TMPDIR": str(self.own)}
        self._env |= dict.fromkeys(["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"], "test")
        self._env |= {"AWS_EC2_METADATA_DISABLED": "true", "QE_RAY_CACHE": str(self.own / "cache")}
        self._env |= {name: "" for name in os.environ if name.lower().endswith("_proxy")}
        self._switch = self._hold(["unshare", "-rnm"], _SWITCH)

    def _hold(self, unshare, script):
        """A process that keeps new namespaces alive until we end. Returns the wrapper that enters them."""
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self._holders.append(holder := subprocess.Popen([*unshare, "sh", "-ec", f"{script}; echo; exec cat"], **pipes))
        assert holder.stdout.readline()
        return ["nsenter", "--preserve-credentials", "-U", "-n", "-m", "-t", str(holder.pid)]

    def add_host(self):
        number, confinement = len(self._hosts) + 1, self.own / "ray_bootstrap_config.yaml"
        script = f"mount -t tmpfs own {self.own}; echo {{}} > {confinement}; ip link set lo up"
        host = Host(f"10.77.0.{number}", self._hold([*self._switch, "unshare", "-nm"], script), self._env, [])
        cable = f"link add name port{number} up master switch type veth peer name eth0 netns {host.wrapper[-1]}"
        subprocess.run([*self._switch, "ip", *cable.split()], check=True)
        host.run("sh", "-ec", f"ip address add {host.ip}/24 dev eth0; ip link set eth0 up")
        self._hosts.append(host)
        return host

    def add_s3(self):
        """SeaweedFS, with the bucket `bucket`."""
        host = self.add_host()
        self._env["AWS_ENDPOINT_URL"] = f"http://{host.ip}:{S3_PORT}"
        options = f"-dir={self.own} -ip={host.ip} -s3 -s3.port={S3_PORT} -master.volumeSizeLimitMB=32 -volume.max=32"
        host.serve("weed", "server", *options.split(), "-master.telemetry=false")
        code = f"""
from pyarrow import fs
store = fs.S3FileSystem(endpoint_override="{self._env["AWS_ENDPOINT_URL"]}", allow_bucket_creation=True)
store.create_dir("bucket")
with store.open_output_stream("bucket/ready") as file:
    file.write(b"ready" * 1000)
"""
        command, env = [*host.wrapper, sys.executable, "-c", code], os.environ | host.env
        wait_for(lambda: subprocess.run(command, env=env, capture_output=True).returncode == 0, "the S3 server")

    def add_ray(self, cpus, head=None):
        host = self.add_host()
        role = {"gcs_address": f"{head.ip}:{RAY_PORT}"} if head else {"gcs_server_port": RAY_PORT}
        host.serve(sys.executable, "-c", _RAY_NODE, json.dumps(role | {"node_ip_address": host.ip, "num_cpus": cpus}))
        wait_for(lambda: any(one.name() == "raylet" for one in host.processes()), "a Ray node")
        return host

    def stop(self):
        for host in self._hosts:
            host.die()
        for holder in self._holders:
            holder.communicate()
        self._folder.cleanup()
