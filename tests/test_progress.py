from dataclasses import replace

from qe_ray.cluster.progress import StatusLine, search_status
from qe_ray.runs.records import TrialRecord


def running(*seconds):
    return TrialRecord(id=0, drawn={}, epochs=[{"score": 0.5, "seconds": each} for each in seconds])


def test_time_left_leaves_out_the_epochs_that_built_the_trunk():
    assert search_status([running(600), running(600)], trials=4, epochs=3, slots=2).endswith("2 running; best 0.5000")
    assert search_status([running(600, 10), running(600)], trials=4, epochs=3, slots=2).endswith("about 45 s left")


def test_a_log_gets_the_last_line_once(capsys):
    line = StatusLine()
    line.show("done")
    line.show("done", last=True)
    assert capsys.readouterr().err == "done\n"


def test_time_left_counts_the_time_spent_on_checkpoints():
    records = [replace(running(600, 10), saving_seconds=15), running(600)]
    assert search_status(records, trials=4, epochs=3, slots=2).endswith("about 68 s left")
