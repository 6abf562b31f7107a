"""What a killed command leaves behind is cleared by the next, and nothing else is."""

import os
import subprocess
import sys
from pathlib import Path

from qe_ray.storage import Location

OWNER = "from qe_ray.scratch import Scratch; own = Scratch(); print(own.name, flush=True); input()"


def test_only_the_scratch_folders_of_dead_owners_are_swept(tmp_path):
    def start():
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        owner = subprocess.Popen([sys.executable, "-c", OWNER], env=os.environ | {"TMPDIR": str(tmp_path)}, **pipes)
        return owner, Path(owner.stdout.readline().strip())

    (foreign := tmp_path / "qe-ray-notes").mkdir()
    (living, kept), (killed, left) = start(), start()
    killed.kill()
    killed.communicate()
    assert left.exists()
    later, own = start()
    assert set(tmp_path.iterdir()) == {foreign, kept, own}
    for owner in (living, later):
        owner.communicate("\n")
    assert list(tmp_path.iterdir()) == [foreign]


def test_partial_files_are_swept_beside_a_file_and_throughout_a_folder(tmp_path):
    (tmp_path / "trials").mkdir()
    names = ["mine.partial", "trials/.best.0123abcd.partial", ".other.0123abcd.partial", ".p.csv.0123abcd.partial"]
    for name in names:
        (tmp_path / name).touch()
    for swept, left in ((tmp_path / "p.csv", 3), (tmp_path, 1)):
        Location.of(swept).sweep_partial()
        assert [name for name in names if (tmp_path / name).exists()] == names[:left]
