"""`adapt` on a model with low-rank adapters that learnt error spans."""

from dataclasses import astuple, replace

import pytest
from support import tiny
from support.common import command, write_table
from support.runs import train

import qe_ray
from qe_ray.model.store import commit, read_manifest
from qe_ray.storage import Location

RISK = {"major": 1.0, "mqm": 0.3, "intercept": -1.0}
LINES = list(zip(tiny.ENGLISH, tiny.GERMAN, strict=True))


def rated(lines, word):
    for src, mt in lines:
        error = {"start": 0, "end": len(word), "severity": "major", "rater": "a"}
        yield {"src": src, "mt": mt, "errors": [], "raters": 1, "mqm": 0}
        yield {"src": src, "mt": f"{word} {mt}", "errors": [error], "raters": 1, "mqm": -5}


@pytest.fixture(scope="module")
def model(pairs_space, draws, tmp_path_factory):
    folder = tmp_path_factory.mktemp("spans")
    write_table(folder / "train.jsonl", rated(LINES[:20], "77777"))
    write_table(folder / "dev.jsonl", rated(LINES[20:30], "77777"))
    settings = ["loss.errors=1", "loss.mqm=1", "evidence.edit_hints=false", "evidence.edit_rates=false"]
    settings += ["adapters.rank=2", "adapters.layers=1", "train.batch_tokens=400", "train.eval_steps=2"]
    run = train(pairs_space, [*settings, "train.epochs=1"], folder, folder / "run", draws[:1])
    assert command("select", run.folder).code == 0
    commit(run.ensemble, replace(read_manifest(run.ensemble), risk_coefficients=RISK))
    return str(run.ensemble)


@pytest.mark.parametrize("spans", [False, True])
def test_the_risk_keeps_its_meaning_unless_the_rows_have_spans(spans, model, tmp_path, monkeypatch):
    monkeypatch.setattr("qe_ray.training.adapted_choice.shows_gain", lambda *_: True)
    scores = iter([0.0, 1.0])
    monkeypatch.setattr("qe_ray.training.adapted_choice.Option.score", lambda *_: next(scores))
    rows = list(rated(LINES[30:70], "qqq"))
    if not spans:
        rows = [{"src": row["src"], "mt": row["mt"], "mqm": 90 + 10 * row["mqm"]} for row in rows]
    table, out = write_table(tmp_path / "rows.jsonl", rows), tmp_path / "run"
    assert command("adapt", model, "--data", table, "--pair", "en-de", "--out", out, "--json").json["trained"]
    adapted = read_manifest(Location.of(out / "ensemble"))
    assert adapted.settings[0].train.batch_tokens is None and adapted.settings[0].adapters.rank == 2
    before, after = (qe_ray.load(folder).predict(rows) for folder in (model, out / "ensemble"))
    if spans:
        assert len(adapted.members) == 1 and not adapted.risk_coefficients
    else:
        assert adapted.risk_coefficients["major"] == 1
        for old, new in zip(before, after, strict=True):
            assert list(map(astuple, new.spans)) == [pytest.approx(astuple(span), abs=1e-3) for span in old.spans]
        assert sum(row.risk for row in after) == pytest.approx(sum(row.risk for row in before), rel=0.1)
