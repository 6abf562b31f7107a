import numpy as np
import pytest
from support.runs import prepared

from qe_ray.errors import InputError
from qe_ray.training.pipeline import InProcess, searched
from scripts.builtin.teacher import Answers, taught


def test_a_student_learns_a_mix_of_a_label_and_what_its_teacher_answered_in_training(
    pairs_space, pairs_data, draws, tmp_path
):
    teacher, student = (
        prepared(pairs_space, ["pair=any", "train.epochs=1", "train.pair_temperature=1"], pairs_data, tmp_path / name)
        for name in ("teacher", "student")
    )
    answers, heard, labelled = Answers(), {}, list(student.parts["train"])

    def listen(rows, outputs):
        answers(rows, outputs)
        heard.update(zip(rows, outputs["hter"].tolist(), strict=True))

    with searched(teacher, InProcess(draws[:1], listen)):
        answers.write(teacher.run, tmp_path / "answers")
    with searched(taught(student, tmp_path / "answers", 0.75), InProcess(draws[:1])):
        learnt = np.concatenate(list(student.run.corpus("train").flat("hter")))
    by_text = {(row.src, row.mt): heard[at] for at, row in enumerate(labelled)}
    expected = [(row.labels["hter"] + 3 * by_text[row.src, row.mt]) / 4 for row in labelled]
    assert learnt.tolist() == pytest.approx(expected, abs=1e-4)


def test_a_student_does_not_quietly_go_without_its_teacher(pairs_space, pairs_data, tmp_path):
    with pytest.raises(InputError, match="no answers"):
        taught(prepared(pairs_space, ["pair=any"], pairs_data, tmp_path / "run"), tmp_path / "answers", 0.5)
