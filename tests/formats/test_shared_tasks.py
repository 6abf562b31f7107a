"""The input files of WMT23, WMT25 and WMT26, read as they come."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.common import SHARED, command, edit_line, needs_shared
from support.shared_tasks import ITEM, write_wmt23, write_wmt25, write_wmt26

from qe_ray.data.split import ReadOptions, Split
from qe_ray.formats.shared_tasks import wmt25
from qe_ray.metrics.spans import Mark


def segments(file):
    return list(Split(str(file), ReadOptions()).segments())


def marked(segment):
    return [(segment.mt[span["start"] : span["end"]], span["severity"]) for span in segment.errors]


def test_wmt23s_quoting_and_spans(tmp_path):
    found = segments(write_wmt23(tmp_path))
    assert [segment.mt for segment in found] == ['Er sagte "ja".', '"Geh weg.', '"Gut.', "Ein Hund."]
    assert list(map(marked, found)) == [[("ja", "major")], [("Geh", "minor")], [], [("Hund.", "major")]]
    assert (found[3].pair, found[3].mt_tokens) == ("en-de", ["Ein", "Hund", "."])


def test_wmt23_without_labels(tmp_path):
    assert [segment.errors for segment in segments(write_wmt23(tmp_path, columns=6))] == [None] * 4


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        ("1 2\t3\tmajor", "2 starts, 1 ends"),
        ("x\t3\tmajor", "not a number"),
        ("1.5\t3\tmajor", "no span"),
        ("1\t3\tbad", "'bad'"),
        ("1", "7 cells"),
    ],
)
def test_a_broken_span_names_its_line(cells, cause, tmp_path):
    edit_line(file := write_wmt23(tmp_path), 3, f"A\td\t1\tr\tx\tWort\t{cells}")
    command("stats", file).refused("line 3", cause)


@pytest.mark.parametrize(("task", "start"), [(1, 9), (2, 7)])
def test_wmt25s_escapes_become_line_breaks_and_its_offsets_follow(task, start, tmp_path):
    labels = {
        "start_indices": [f"{start} missing", -1, 4],
        "end_indices": [f"{start + 4} missing", -1, 8],
        "error_types": ["major minor", "no-error", "undecided"],
        "overall": [40, 95, "NaN"],
    }
    found = segments(write_wmt25(tmp_path, task, **labels))
    assert [segment.mt for segment in found] == ['"Gut.\nNein."', '- Gut.\n"Ja"', "Ein Hund."]
    assert (found[0].src, found[0].pair) == ('"Good.\nYes."', "en-de")
    assert list(map(marked, found)) == [[("Nein", "major")], [], []]
    assert [segment.labels.get("da") for segment in found] == [40, 95, None]


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.lists(st.sampled_from(["a", " ", "\\n", " \\n "])), st.data())
def test_a_span_marks_the_same_text_with_and_without_escapes(parts, data):
    text = wmt25.unescaped(written := "".join(parts))
    start, end = sorted(data.draw(st.tuples(*[st.integers(0, len(text))] * 2)))
    (mark,) = wmt25.marks_as_written([Mark(start, end, "major")], written)
    assert wmt25.unescaped(written[mark.start : mark.end]).split() == text[start:end].split()
    assert wmt25.marks_unescaped([mark], written) == [Mark(start, end, "major")]


def test_wmt26_gives_a_row_for_each_system_with_its_own_labels(tmp_path):
    file = write_wmt26(tmp_path, da=[{"A": 90, "-B": 20}, {"A": 50}])
    rows = list(Split(str(file), ReadOptions()).rows())
    assert [(row["item_id"], row["system"]) for _, row in rows[1:3]] == [(ITEM.format(0), "-B"), (ITEM.format(1), "A")]
    assert [(segment.pair, segment.labels.get("da")) for segment, _ in rows[1::2]] == [("en-de", 20), ("en-de", None)]
    edit_line(file, 2, '{"item_id": "7", "src": "x", "hyps": {}}')
    command("stats", file).refused("line 2", "item_id '7'")


@needs_shared
@pytest.mark.parametrize(
    ("name", "rows"),
    [("en-de_dev", 1005), ("en-de_test", 511), ("en-ru_dev", 1005), ("en-ru_test", 511), ("zh-en_test", 505)],
)
def test_the_real_wmt23_files_have_their_spans_on_words(name, rows):
    found = segments(SHARED / "upstream" / "wmt-qe-2023-data" / "task_2" / "dev" / f"2022_{name}_processed.tsv")
    assert (len(found), found[0].pair) == (rows, name[:5])
    # A quote mark that was wrongly kept or dropped would move the spans after it into a word.
    before = [s.mt[span["start"] - 1] for s in found if '"' in s.mt for span in s.errors if span["start"]]
    assert sum(map(str.isalnum, before)) < 0.25 * len(before)
