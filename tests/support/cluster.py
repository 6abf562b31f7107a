"""Real Ray nodes on loopback. As a program it hosts them: each line of input adds a node, and the end stops them."""

import json
import os
import subprocess
import sys
import tempfile
import urllib.request
from pathlib import Path

import psutil

SITE = Path(__file__).parent / "site"
# On the default port, the nodes' agents would race, and a head that lost could take no job.
NODE = {"num_cpus": 2, "num_gpus": 1, "object_store_memory": 80 * 2**20, "dashboard_agent_listen_port": 0}


class Cluster:
    """`env` is what a driver needs to join. A node's GPU is the stand-in device, which no driver may reach for."""

    def __init__(self, storage_env, dashboard_port, **head):
        from qe_ray.cluster.runtime.session import loopback_environment

        # Sockets live under this folder, and their paths are limited to about 100 bytes.
        self._home = tempfile.TemporaryDirectory(prefix="qe-", dir="/tmp", ignore_cleanup_errors=True)
        home = Path(self._home.name)
        self.env = loopback_environment(home) | storage_env | {"PYTHONPATH": str(SITE), "TEST_GPU": "forbidden"}
        # This hides the installed package from the nodes, so our code must reach them through Ray.
        (home / "hiding" / "qe_ray").mkdir(parents=True)
        (home / "hiding" / "qe_ray" / "__init__.py").write_text("raise ImportError('qe_ray is not on this node')")
        paths = {
            "PYTHONPATH": f"{home / 'hiding'}:{SITE}",
            "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
        }
        self.host = psutil.Popen(
            [sys.executable, __file__, str(dashboard_port), json.dumps(head)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            cwd=home,
            env=os.environ | self.env | paths | {"RAY_TMPDIR": str(home), "TEST_GPU": "ray"},
        )
        self.address, self.job_server = self._answer(), f"http://127.0.0.1:{dashboard_port}"

    def _answer(self):
        return next(line.split()[1] for line in self.host.stdout if line.startswith("ready "))

    def add_node(self, usable_gpu=True, cache="", **resources):
        """Its raylet's process."""
        print(json.dumps([usable_gpu, str(cache), resources]), file=self.host.stdin, flush=True)
        return psutil.Process(int(self._answer()))

    def get(self, path):
        request = urllib.request.Request(
            f"{self.job_server}/api/{path}",
            headers={"Authorization": f"Bearer {self.env['RAY_AUTH_TOKEN']}"},
        )
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as response:
            return json.load(response)

    def listed(self, kind):
        return self.get(f"v0/{kind}?detail=1&limit=1000")["data"]["result"]["result"]

    def trial_workers(self):
        return [a for a in self.listed("actors") if a["state"] == "ALIVE" and "Trainable" in a["class_name"]]

    def demand(self):
        """The bundles that wait for a node, as an autoscaler sees them."""
        waiting = (group for group in self.listed("placement_groups") if group["state"] == "PENDING")
        return [bundle["unit_resources"] for group in waiting for bundle in group["bundles"]]

    def remove_node(self, raylet):
        from support.processes import kill, wait_for

        alive = sum(node["state"] == "ALIVE" for node in self.listed("nodes"))
        kill([raylet, *raylet.children(recursive=True)])
        wait_for(lambda: sum(node["state"] == "ALIVE" for node in self.listed("nodes")) < alive, "the node to go")

    def stop(self):
        started = self.host.children(recursive=True)
        self.host.stdin.close()
        for process in psutil.wait_procs([self.host, *started], timeout=5)[1]:
            process.kill()
        self._home.cleanup()


def host(dashboard_port, head):
    assert (Path.home() / "ray_bootstrap_config.yaml").exists(), "start this through Cluster, which confines Ray"
    from ray import cluster_utils

    dashboard = {"include_dashboard": True, "dashboard_host": "127.0.0.1", "dashboard_port": int(dashboard_port)}
    # A lost node is noticed in seconds, not in half a minute.
    health = {"health_check_initial_delay_ms": 0, "health_check_period_ms": 1000, "health_check_failure_threshold": 3}
    cluster = cluster_utils.Cluster(
        initialize_head=True, head_node_args=NODE | json.loads(head) | dashboard | {"_system_config": health}
    )
    print("ready", cluster.address, flush=True)
    for number, (usable_gpu, cache, resources) in enumerate(map(json.loads, sys.stdin)):
        os.environ.update(TEST_GPU="ray" if usable_gpu else "", QE_RAY_CACHE=cache)
        # In one folder, a node would unpack a job's files over those that another node is using.
        node = cluster.add_node(**NODE | resources, runtime_env_dir_name=f"runtime-{number}")
        print("ready", node.all_processes["raylet"][0].process.pid, flush=True)
    for node in cluster.list_all_nodes()[::-1]:
        node.kill_all_processes(check_alive=False)


if __name__ == "__main__":
    host(*sys.argv[1:])
