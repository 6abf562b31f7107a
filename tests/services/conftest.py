from dataclasses import replace

import pytest
from support.common import command
from support.runs import train

from qe_ray.scoring.scorer import Scorer


@pytest.fixture(scope="package")
def optional(pairs_space, data, draws, tmp_path_factory):
    """An ensemble that reads a pseudo-PE where there is one, as `multilingual` does."""
    folder = tmp_path_factory.mktemp("optional") / "run"
    reading = ["input=optional_pe", "evidence.optional_hints=true", "evidence.edit_hints=false", "running_text=true"]
    train(pairs_space, [*reading, "evidence.edit_rates=false", "train.epochs=1"], data, folder, draws[:1])
    assert command("select", folder).code == 0
    return folder / "ensemble"


@pytest.fixture
def shown(monkeypatch):
    """The pieces that models read. A tiny model's risks mean nothing, so here a word of the MT sets them."""
    pieces, predict = [], Scorer._predict_rows
    risks = {"Hund": 0.7, "Wolf": 0.55, "Kater": 0.15}

    def judged(self, rows, *others):
        pieces.extend(piece for row in rows for piece in row.to_read)
        found = predict(self, rows, *others)
        return [replace(row, risk=max(risks.get(word, 0.1) for word in ["", *row.mt_tokens])) for row in found]

    monkeypatch.setattr(Scorer, "_predict_rows", judged)
    return pieces
