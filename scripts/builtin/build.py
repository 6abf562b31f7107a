"""Makes a built-in model, from the downloads to the folder in the package.

python -m scripts.builtin.build multilingual|multilingual-small [--work DIR] [--base-url MIRROR]
"""

import argparse
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import torch

import qe_ray
from qe_ray.backbones.tensors import read_tensors, write_tensors
from qe_ray.model import store
from qe_ray.model.builtin import NAMES
from qe_ray.scratch import Scratch
from qe_ray.storage import Location
from scripts.builtin.data import assemble

# XLM-R's, with the other codes under which localisation files know some of them.
LANGUAGES = """
af am ar as az be bg bn br bs ca cs cy da de el en eo es et eu fa fi fil fr fy ga gd gl gu ha he hi hr hu hy id in is it
iw ja jv ka kk km kn ko ku ky la lo lt lv mg mk ml mn mr ms my nb ne nl nn no om or pa pl ps pt ro ru sa sd si sk sl so
sq sr su sv sw ta te th tl tr ug uk ur uz vi xh yi zh
"""
# Both in fp32 would take more than the package's 25 MB.
STORED_AS = {"multilingual": torch.float32, "multilingual-small": torch.float16}


def pack(ensemble: Path, name: str) -> Path:
    manifest = store.read_manifest(Location.of(ensemble))
    if manifest.edit_rates_file:
        raise SystemExit(f"{ensemble} holds training words, and so must not ship")
    folder, members = Location.of(Path(qe_ray.__file__).with_name("models") / name), []
    for member in manifest.members:
        with Scratch() as scratch:
            weights, file = read_tensors(Location.of(ensemble / member.file)), Location.of(scratch) / member.file
            write_tensors(file, {key: tensor.to(STORED_AS[name]) for key, tensor in weights.items()})
            stored, _ = store.add_file(folder, file, f"member-{member.trial:04d}")
        # Each member's scores by pair would be most of the manifest.
        members.append(replace(member, file=stored, dev={"score": member.dev["score"]}))
    store.commit(folder, replace(manifest, members=members, languages=LANGUAGES.split()))
    return Path(folder.path)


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
