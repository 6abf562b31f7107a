"""Handing a command to a cluster through the Ray Jobs API."""

import glob
import logging
import shlex
import shutil
from collections.abc import Sequence
from pathlib import Path

from qe_ray.cluster.runtime.session import NO_CALLING_HOME, prepare_client, travelling_environment
from qe_ray.errors import InputError, RunError
from qe_ray.scratch import Scratch
from qe_ray.storage import Location
from qe_ray.text.languages import parse_pair

# Ray refuses a working folder of 512 MiB, but only after packing it.
MOST_UPLOAD_BYTES = 400 * 10**6


class RayJob:
    """A command, with the local files that it reads. They travel in the job's working folder."""

    def __init__(self) -> None:
        self._scratch = Scratch()
        self._folder = Path(self._scratch.name) / "job"
        self._folder.mkdir()
        self._bytes = 0

    def attach_text(self, name: str, text: str) -> str:
        (self._folder / name).write_text(text, "utf-8")
        return name

    def attach(self, where: Location) -> str:
        """What the job should call a file, a folder or a split's prefix."""
        if where.scheme:
            return str(where)
        path = Path(where.path)
        if path.is_dir():
            top, names = path, ["train.*", "dev.*", "test*"]
        else:
            top, names = path.parent, [glob.escape(path.name), f"{glob.escape(path.name)}.*"]
        # The folders within may each hold a pair's.
        folders = [top, *(folder for folder in top.iterdir() if parse_pair(folder.name))]
        for file in filter(Path.is_file, (file for folder in folders for name in names for file in folder.glob(name))):
            self._bytes += file.stat().st_size
            if self._bytes > MOST_UPLOAD_BYTES:
                raise InputError(f"{where}: past the {MOST_UPLOAD_BYTES // 10**6} MB that a job can carry; use s3://")
            (copy := self._folder / "input" / file.relative_to(path.parent)).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, copy)
        return f"input/{path.name}"

    def submit(self, server: str, arguments: Sequence[str]) -> str:
        """Returns the job's id."""
        # Given anything else, Ray's client would join a cluster to look for the server.
        if not server.startswith(("http://", "https://")):
            raise InputError(f"--job-server {server}: expected a URL such as http://127.0.0.1:8265")
        prepare_client()
        import ray
        from ray.job_submission import JobSubmissionClient

        logging.getLogger("ray").setLevel(logging.ERROR)
        logging.getLogger("ray.dashboard.modules.dashboard_sdk").setLevel(logging.ERROR)
        self.attach_text("command", shlex.join(arguments))  # Ray refuses an empty working folder.
        runtime_env = travelling_environment(NO_CALLING_HOME)
        runtime_env["working_dir"] = str(self._folder)
        # The client uploads only folders as modules. A lone file can be imported from the working folder.
        for file in [module for module in runtime_env["py_modules"] if Path(module).is_file()]:
            runtime_env["py_modules"].remove(file)
            shutil.copy(file, self._folder)
        try:
            with self._scratch:
                return JobSubmissionClient(server).submit_job(
                    entrypoint=shlex.join(["python", "-m", "qe_ray", *arguments]),
                    runtime_env=runtime_env,
                )
        except (OSError, RuntimeError, ray.exceptions.RayError) as error:
            raise RunError(f"the job server at {server} did not take the job: {error}") from error
