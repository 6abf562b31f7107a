"""How often the exact checks flag good translations: gettext catalogues, and post-edits.

python -m scripts.benchmarks.checks DJANGO_FOLDER MLQE_PE_FOLDER [--show]
"""

import argparse
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from qe_ray.cli.printing import print_table
from qe_ray.formats.jobs import open_job
from qe_ray.storage import Location
from qe_ray.text.checks import check
from qe_ray.text.running import running_text

KINDS = ("tag", "placeholder", "number", "url", "untranslated", "language", "repetition", "length", "empty")
Row = tuple[str, str, str]


def catalogues(folder: Path, locale: str) -> list[Row]:
    jobs = (open_job(Location.of(file), None) for file in sorted(folder.glob(f"**/{locale}/LC_MESSAGES/*.po")))
    return [(unit.src, unit.mt, unit.pair) for job in jobs for unit in job.units]


def post_edits(folder: Path) -> list[Row]:
    sides = ((folder / f"dev.{side}").read_text("utf-8").removesuffix("\n").split("\n") for side in ("src", "pe"))
    return [
        (running_text(src.split())[0], running_text(pe.split())[0], folder.name) for src, pe in zip(*sides, strict=True)
    ]


def rates(rows: Iterable[Row], show: bool) -> list[str]:
    counts: Counter[str] = Counter()
    for row in rows:
        flags = check(*row)
        counts.update(["rows", *["any"] * bool(flags), *{flag.kind for flag in flags}])
        if flags and show:
            print([flag.message for flag in flags], *row, sep=" | ")
    return [f"{counts['rows']:,}", *(f"{counts[kind] / counts['rows']:.1%}" for kind in ("any", *KINDS))]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("django", type=Path, help="Django's wheel, unpacked")
    parser.add_argument("mlqe_pe", type=Path, help="from `qe-ray fetch wmt21 all`")
    parser.add_argument("--show", action="store_true", help="print each flagged row")
    given = parser.parse_args()
    sets = {f"Django {locale}": catalogues(given.django, locale) for locale in ("de", "fr", "ja", "zh_Hans")}
    sets |= {f"MLQE-PE {file.parent.name}": post_edits(file.parent) for file in sorted(given.mlqe_pe.glob("*/dev.pe"))}
    print_table([["", "rows", "any", *KINDS], *([name, *rates(rows, given.show)] for name, rows in sets.items())])


if __name__ == "__main__":
    main()
