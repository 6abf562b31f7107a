"""Makes a built-in model, from the downloads to the folder in the package.

python -m scripts.builtin.build multilingual|multilingual-small [--work DIR] [--base-url MIRROR]
"""

import argparse
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import qe_ray
from qe_ray.ensemble import store
from qe_ray.ensemble.builtin import NAMES
from qe_ray.storage import Location
from scripts.builtin.data import assemble

# XLM-R's, with the other codes under which localisation files know some of them.
LANGUAGES = """
af am ar as az be bg bn br bs ca cs cy da de el en eo es et eu fa fi fil fr fy ga gd gl gu ha he hi hr hu hy id in is it
iw ja jv ka kk km kn ko ku ky la lo lt lv mg mk ml mn mr ms my nb ne nl nn no om or pa pl ps pt ro ru sa sd si sk sl so
sq sr su sv sw ta te th tl tr ug uk ur uz vi xh yi zh
"""


def pack(ensemble: Path, name: str) -> Path:
    manifest = store.read_manifest(Location.of(ensemble))
    if manifest.edit_rates_file:
        raise SystemExit(f"{ensemble} holds training words, and so must not ship")
    (folder := Path(qe_ray.__file__).with_name("models") / name).mkdir(parents=True, exist_ok=True)
    for member in manifest.members:
        shutil.copyfile(ensemble / member.file, folder / member.file)
    # Each member's scores by pair would be most of the manifest.
    members = [replace(member, dev={"score": member.dev["score"]}) for member in manifest.members]
    store.commit(Location.of(folder), replace(manifest, members=members, languages=LANGUAGES.split()))
    return folder


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", choices=NAMES)
    parser.add_argument("--work", type=Path, default=Path("runs/builtin"), help="for the data and the run")
    parser.add_argument("--base-url", help="a mirror for `qe-ray fetch`")
    given = parser.parse_args()
    data, run = assemble(given.work, given.base_url), given.work / given.name
    subprocess.run([sys.executable, "-m", "qe_ray", "run", given.name, "--data", data, "--out", run], check=True)
    print(pack(run / "ensemble", given.name))


if __name__ == "__main__":
    main()
