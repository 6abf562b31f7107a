import numpy as np
import pytest
from support.runs import prepared

import qe_ray
from qe_ray.training.pipeline import InProcess, searched
from scripts.builtin.teacher import taught


def test_a_student_learns_the_mean_of_a_label_and_its_teachers_answer(
    reviewer, pairs_space, pairs_data, draws, tmp_path
):
    ready = prepared(pairs_space, ["pair=any", "train.epochs=1"], pairs_data, tmp_path / "run")
    labelled = list(ready.parts["train"])
    with searched(taught(ready, str(reviewer)), InProcess(draws[:1])):
        learnt = np.concatenate(list(ready.run.corpus("train").flat("hter")))
    rows = [{"src": row.src, "mt": row.mt, "lp": row.pair} for row in labelled]
    answers = qe_ray.load(reviewer, precision="int8").predict(rows)
    expected = [(row.labels["hter"] + answer.hter) / 2 for row, answer in zip(labelled, answers, strict=True)]
    assert learnt.tolist() == pytest.approx(expected, abs=1e-4)
