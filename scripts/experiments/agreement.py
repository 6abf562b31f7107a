"""How closely our labels and tokens match those that MLQE-PE released.

    python -m scripts.experiments.agreement data

DATA holds wmt20/PAIR and wmt21/PAIR for en-de and en-zh, as `qe-ray fetch` makes them.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path

from qe_ray.backbones.aligner import WordAligner
from qe_ray.backbones.pinned import PinnedModels
from qe_ray.backbones.sources import pin
from qe_ray.data.segment import gold_labels
from qe_ray.data.split import ReadOptions, Split
from qe_ray.formats.lines import read_lines
from qe_ray.hardware import Compute
from qe_ray.metrics.labels import label, source_tags, word_tags
from qe_ray.metrics.scores import Tally
from qe_ray.storage import Location
from qe_ray.text.words import tokenise
from scripts.benchmarks.common import markdown

PAIRS = ("en-de", "en-zh")


def label_rows(data: Path, aligner: WordAligner) -> Iterator[list[object]]:
    for release, name in (("wmt20", "train"), ("wmt20", "dev"), ("wmt21", "dev")):
        for pair in PAIRS:
            split = Split(str(data / release / pair / name), ReadOptions())
            segments = list(split.segments(without=split.pseudo_pe_fields))
            both = [(s, label(s.mt_tokens, s.post_edit or [])) for s in segments]
            tags = sum((ours.words, ours.gaps) == (s.labels["words"], s.labels["gaps"]) for s, ours in both)
            hter = sum(abs(ours.hter - s.labels["hter"]) < 1e-5 for s, ours in both)
            source = ""
            if name == "dev":
                linked = zip(segments, aligner([(s.src_tokens, s.post_edit) for s in segments]), strict=True)
                found = [
                    source_tags(len(s.src_tokens), links, word_tags(s.mt_tokens, s.post_edit).post_edit_words)
                    for s, links in linked
                ]
                source = f"{Tally.of({'source': found}, gold_labels(segments)).scores()['mcc_source']:.3f}"
            yield [f"{release} {pair} {name}", len(segments), tags, hter, source]


def token_rows(data: Path) -> Iterator[list[object]]:
    for pair in PAIRS:
        for side, language in zip(("src", "mt"), pair.split("-"), strict=True):
            prefix = Location.of(data / "wmt21" / pair / "test21")
            lines = list(zip(read_lines(prefix + f".{side}"), read_lines(prefix + f".tok.{side}"), strict=True))
            yield [
                f"{pair} {side}",
                len(lines),
                sum(tokenise(raw, language) == theirs.split() for raw, theirs in lines),
            ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--aligner", default="FacebookAI/xlm-roberta-base")
    arguments = parser.parse_args()
    header = ["split", "sentences", "same word and gap tags", "same HTER", "source tags' MCC"]
    aligner = WordAligner(PinnedModels({"": pin(arguments.aligner)}, None, Compute.here("fp32")), "")
    print(markdown(header, *label_rows(arguments.data, aligner)), end="\n\n")
    print(markdown(["test21", "sentences", "same tokens"], *token_rows(arguments.data)))


if __name__ == "__main__":
    main()
