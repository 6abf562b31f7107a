"""Handing a command to a cluster through the Ray Jobs API."""

import logging
import shlex
import shutil
from collections.abc import Iterable, Sequence
from pathlib import Path

from qe_ray.cluster.runtime.session import NO_CALLING_HOME, prepare_client, travelling_environment
from qe_ray.data.split import Split
from qe_ray.errors import InputError, RunError
from qe_ray.scratch import Scratch
from qe_ray.storage import Location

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

    @staticmethod
    def name_of(where: str | Location | None) -> str | None:
        """What the job should call a path. Its folders stay, since their names may give its languages."""
        if where is None:
            return None
        location = Location.of(where)
        return str(location) if location.scheme else f"input/{location.path.replace(':', '').lstrip('/')}"

    def attach(self, files: Iterable[Location]) -> None:
        for file in files:
            if file.scheme or (copy := self._folder / str(self.name_of(file))).exists():
                continue
            self._bytes += file.size()
            if self._bytes > MOST_UPLOAD_BYTES:
                raise InputError(f"{file}: past the {MOST_UPLOAD_BYTES // 10**6} MB that a job can carry; use s3://")
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file.path, copy)

    def attach_splits(self, splits: Iterable[Split]) -> None:
        for split in splits:
            # A split is found by its .src file, even where it reads its tokenised twin.
            self.attach(filter(Location.is_file, [*split.all_files, split.location + ".src"]))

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
