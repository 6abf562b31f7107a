"""Every reply that was paid for, in a file that only this user can read."""

import json
import sqlite3
import threading
from dataclasses import asdict
from typing import Any

from qe_ray.errors import RunError
from qe_ray.services.replies import Reply
from qe_ray.storage import cache_folder

# Another job may be writing.
_LOCK_SECONDS = 60


class ReplyCache:
    """By the digest of model and prompt. Safe across threads and processes; each reply is stored as it arrives."""

    def __init__(self) -> None:
        folder = cache_folder() / "service"
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        # It may have been there already. This also fails on another user's folder.
        folder.chmod(0o700)
        self._file = folder / "replies.sqlite"
        self._file.touch(mode=0o600)
        self._lock = threading.Lock()
        self._database = sqlite3.connect(self._file, _LOCK_SECONDS, isolation_level=None, check_same_thread=False)
        self._run("CREATE TABLE IF NOT EXISTS replies (digest TEXT PRIMARY KEY, reply TEXT NOT NULL)")

    def _run(self, statement: str, *values: str) -> list[Any]:
        try:
            with self._lock:
                return self._database.execute(statement, values).fetchall()
        except sqlite3.DatabaseError as error:
            cure = "delete it if it is damaged, or name another folder with QE_RAY_CACHE"
            raise RunError(f"{self._file}: the service's cache cannot be used ({error}); {cure}") from error

    def get(self, digest: str) -> Reply | None:
        found = self._run("SELECT reply FROM replies WHERE digest = ?", digest)
        return Reply(**json.loads(found[0][0])) if found else None

    def put(self, digest: str, reply: Reply) -> None:
        self._run("INSERT OR REPLACE INTO replies VALUES (?, ?)", digest, json.dumps(asdict(reply)))

    def close(self) -> None:
        with self._lock:
            self._database.close()
