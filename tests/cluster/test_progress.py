from dataclasses import replace

from support.runs import begin

from qe_ray.cluster.runtime.progress import StatusLine, search_status
from qe_ray.training import recorded as training
from qe_ray.training.folder.records import Run, TrialRecord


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


def test_time_left_of_a_count_leaves_out_the_start(capsys, monkeypatch):
    line = StatusLine()
    for done, now in [(100, 600), (300, 620), (1000, 690)]:
        monkeypatch.setattr("time.monotonic", lambda now=now: now)
        line.count("Scored", done, 1000, "rows")
    expected = ["Scored 100 of 1,000 rows", "Scored 300 of 1,000 rows, about 70 s left", "Scored 1,000 of 1,000 rows"]
    assert capsys.readouterr().err.splitlines() == expected


def test_time_left_counts_the_time_spent_on_checkpoints():
    records = [replace(running(600, 10), saving_seconds=15), running(600)]
    assert search_status(records, trials=4, epochs=3, slots=2).endswith("about 68 s left")


def test_a_long_epoch_says_how_far_it_is(space, data, draws, tmp_path, monkeypatch):
    monkeypatch.setenv("QE_RAY_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(training, "TELLING_SECONDS", 0)
    run, lines, save = begin(space, ["train.batch_size=48"], data, tmp_path / "run"), [], Run.save
    monkeypatch.setattr(Run, "save", lambda *given: (save(*given), lines.append(search_status(run.records(), 1, 3, 1))))
    training.RecordedTrial(run, TrialRecord(id=0, drawn=draws[0]), training.TrainingData(run)).step()
    assert [line.partition("running (")[2] for line in lines] == [
        "",
        "running the predictor, 96 of 96 sentences)",
        "epoch 1, 48 of 96 sentences)",
        "epoch 1, 96 of 96 sentences)",
        "running the predictor on dev, 32 of 32 sentences)",
        "",
    ]


def test_time_left_counts_the_evaluations_within_an_epoch():
    entries = [{"score": 0.5, "seconds": 10, "step": step} for step in (50, 100, 0)]
    early, later = ([TrialRecord(id=0, drawn={}, epochs=entries[:count])] for count in (2, 3))
    assert "left" not in search_status(early, trials=1, epochs=3, slots=1)
    assert search_status(later, trials=1, epochs=3, slots=1).endswith("about 60 s left")


def test_time_left_waits_until_each_variant_has_been_timed():
    frozen, deep = (
        replace(running(600, seconds), drawn={"variants": {"adapters.rank": rank}}, state="finished")
        for rank, seconds in ((0, 10), (8, 400))
    )
    assert "left" not in search_status([frozen, frozen], trials=4, epochs=2, slots=2, variants=2)
    assert search_status([frozen, deep], trials=4, epochs=2, slots=2, variants=2).endswith("about 7 min left")
