"""Known values of MLQE-PE."""

import pytest
from support.common import SHARED, command, lines_of, needs_shared

from qe_ray.text.words import looks_untokenised, tokenise

pytestmark = needs_shared


@pytest.mark.parametrize("release", ["wmt20", "wmt21"])
@pytest.mark.parametrize("pair", ["en-de", "en-zh"])
def test_label_reproduces_the_released_dev_labels(release, pair, tmp_path):
    dev = SHARED / release / pair / "dev"
    assert command("label", dev, "--out", tmp_path / "dev").code == 0
    ours, theirs = ([line.split() for line in lines_of(f"{prefix}.tags")] for prefix in (tmp_path / "dev", dev))
    assert sum(a == b for a, b in zip(ours, theirs, strict=True)) >= 999
    ours, theirs = (list(map(float, lines_of(f"{prefix}.hter"))) for prefix in (tmp_path / "dev", dev))
    assert ours == pytest.approx(theirs, abs=1e-5)


@pytest.mark.parametrize(
    ("pair", "known"),
    [
        ("en-de", [114_980, 112_342, 0.2815, 0.0459, 0.2695, 0.3181, 0.2017, 0.4866]),
        ("en-zh", [115_585, 120_015, 0.5433, 0.0804, 0.5359, 0.6280, 0.2040, 0.1909]),
    ],
)
def test_stats_reproduces_table_1(pair, known):
    found = command("stats", SHARED / "wmt20" / pair / "train", "--json").json
    assert list(found.values())[:9] == pytest.approx([7000, *known], abs=1e-4)


def test_stats_scores_the_pseudo_pe():
    found = command("stats", SHARED / "wmt20" / "en-de" / "dev", "--json").json
    assert found["bleu_ppe_lowercased"] == pytest.approx(0.410, abs=0.001)


@pytest.mark.parametrize(
    ("pair", "side", "language"), [("en-de", "src", "en"), ("en-de", "mt", "de"), ("en-zh", "mt", "zh")]
)
def test_our_tokens_are_the_organisers(pair, side, language):
    raw, theirs = (lines_of(SHARED / "wmt21" / pair / f"test21.{name}") for name in (side, f"tok.{side}"))
    assert looks_untokenised(raw) and not looks_untokenised(theirs)
    assert sum(tokenise(a, language) == b.split() for a, b in zip(raw, theirs, strict=True)) >= 970
