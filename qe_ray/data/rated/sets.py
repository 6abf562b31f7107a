"""From the downloads of one data set to the files of its splits."""

import logging
from collections.abc import Collection, Iterable, Mapping

from qe_ray.data.rated import bio, google, tico
from qe_ray.data.rated.rows import Reading, by_split, json_lines
from qe_ray.data.releases import ending_in, unpacked

RATED = ("mqm", "bio-mqm", "tico-19")
# Bio-MQM's pairs share sources, so what one may train on depends on what the others hold out.
FOR_ALL_PAIRS = ("bio-splits", "bio")
log = logging.getLogger(__name__)


def split_files(
    downloads: Iterable[tuple[Mapping[str, str], bytes]], pairs: Collection[str]
) -> dict[tuple[str, str], bytes]:
    """JSON Lines by pair and split, from each entry of the catalogue with its content."""
    reading, test_documents = Reading(), set()
    for entry, content in downloads:
        kind, pair = entry["kind"], entry["pair"]
        if kind == "bio-splits":
            test_documents = bio.read_test_documents(content)
        elif kind == "bio":
            bio.read(reading, content, pair, test_documents)
        elif kind == "tico":
            tico.read(reading, ending_in(unpacked(entry["path"], content), ".tmx"), pair)
        else:
            split = google.TED_SPLIT if kind == "google-ted" else None
            google.read(reading, ending_in(unpacked(entry["path"], content), ".tsv"), pair, split)
    splits = {(pair, split): rows for (pair, split), rows in by_split(reading).items() if pair in pairs}
    for pair in sorted(pairs):
        sizes = ", ".join(f"{len(rows):,} in {split}" for (own, split), rows in sorted(splits.items()) if own == pair)
        faults = [f"{count:,} {fault}" for (own, fault), count in reading.faults.items() if own == pair]
        log.info(f"{pair}: {'; '.join([sizes, *faults])}")
    return {key: json_lines(rows) for key, rows in splits.items()}
