"""Files as people save them give the same result as clean ones, or a message that names the cause."""

import csv
import io
import json
from dataclasses import asdict

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.common import write_split
from support.runs import begin

from qe_ray.data.dataset import held_out
from qe_ray.data.segment import Segment, parse_segment
from qe_ray.data.split import ReadOptions, Split
from qe_ray.errors import InputError
from qe_ray.formats.columns import parse_mapping

HEADER = ["src", "mt", "tags", "hter"]
ROWS = [
    ['" Yes , " he said', '" Ja ; "', "OK OK OK BAD OK OK OK OK OK", "0.25"],
    ["NA", "007", "OK BAD OK", "1"],
    ["null\u2028x", "Grüße\x85!", "OK OK OK OK BAD", "0.5"],
]
EXPECTED = [(src, mt, float(hter)) for src, mt, _, hter in ROWS]


def as_csv(rows, **options):
    text = io.StringIO()
    csv.writer(text, **{"lineterminator": "\n"} | options).writerows(rows)
    return text.getvalue()


def as_tsv(rows):
    return "".join("\t".join(row) + "\n" for row in rows)


def read(file, content=None, **options):
    if content is not None:
        file.write_bytes(content if isinstance(content, bytes) else content.encode())
    return [(s.src, s.mt, s.labels.get("hter")) for s in Split(str(file), ReadOptions(**options)).segments()]


SAVED = {
    "plain.tsv": as_tsv([HEADER, *ROWS]),
    "spreadsheet.tsv": as_csv([HEADER, *ROWS], delimiter="\t"),
    "all-quoted.tsv": as_csv([HEADER, *ROWS], delimiter="\t", quoting=csv.QUOTE_ALL),
    "commas.csv": as_csv([HEADER, *ROWS]),
    "semicolons.CSV": as_csv([HEADER, *([*row[:3], row[3].replace(".", ",")] for row in ROWS)], delimiter=";"),
    "aliases.csv": as_csv([["Source", " TRANSLATION", "Tags", "HTER"], *([a, b, t.lower(), h] for a, b, t, h in ROWS)]),
    "title.csv": as_csv([["Export of 3 May", "", "", ""], [], HEADER, *ROWS, [""] * 4]),
    "extra.csv": as_csv([["id", *HEADER], *(["7", *row] for row in ROWS)]),
    "lines.jsonl": "".join(json.dumps(dict(zip(HEADER, row, strict=True)), ensure_ascii=False) + "\n" for row in ROWS),
}
HABITS = {
    "clean": lambda text: text,
    "Windows": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "old Mac": lambda text: text.replace("\n", "\r"),
    "no final newline": lambda text: text[:-1],
    "blank rows": lambda text: text + "\n\n",
}


@pytest.mark.parametrize("habit", HABITS)
@pytest.mark.parametrize("name", SAVED)
def test_tables_read_alike(name, habit, tmp_path):
    assert read(tmp_path / name, HABITS[habit](SAVED[name])) == EXPECTED


@pytest.mark.parametrize("habit", HABITS)
def test_line_aligned_files_read_alike(habit, tmp_path):
    for at, ending in enumerate(HEADER):
        text = "".join(row[at] + "\n" for row in ROWS)
        (tmp_path / f"dev.{ending}").write_bytes((HABITS[habit](text) if ending != "src" else text).encode())
    assert read(tmp_path / "dev") == EXPECTED


def test_parquet_reads_alike(tmp_path):
    rows = [{"source": src, "target": mt, "hter": hter} for src, mt, hter in EXPECTED]
    pq.write_table(pa.Table.from_pylist(rows), tmp_path / "x.parquet")
    assert read(tmp_path / "x.parquet") == EXPECTED


@pytest.mark.parametrize("encoding", ["cp1252", "gb18030"])
def test_another_encoding_is_named_and_then_read(encoding, tmp_path):
    with pytest.raises(InputError, match=r"line \d.*--encoding"):
        read(tmp_path / "x.csv", "src,mt\nGreetings,Grüße\n".encode(encoding))
    assert read(tmp_path / "x.csv", encoding=encoding) == [("Greetings", "Grüße", None)]


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-16-be", "utf-32"])
def test_unicode_needs_no_naming(encoding, tmp_path):
    assert read(tmp_path / "x.csv", SAVED["commas.csv"].encode(encoding)) == EXPECTED


@given(st.sampled_from("\t,;"), st.text("ab ,;'", max_size=12), st.integers(0, 2), st.sampled_from([0, 1]))
def test_punctuation_in_a_columns_name_is_not_taken_for_the_delimiter(tmp_path_factory, delimiter, name, at, quoting):
    header, row = ["src", "mt"], ["a", "b"]
    header.insert(at, f"note {name}")
    row.insert(at, "c")
    content = as_csv([header, row], delimiter=delimiter, quoting=quoting)
    assert read(tmp_path_factory.getbasetemp() / "x.csv", content) == [("a", "b", None)]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("x.csv", "src,mt,target\na,b,c\n", "'mt' and 'target' are ambiguous"),
        ("x.csv", "Quelle,Ziel\na,b\n", "--columns"),
        ("x.csv", "src,mt\na,b\nYes, sir,Ja\n", "line 3: 3 cells under 2 columns"),
        ("x.csv", 'src,mt\n"a,b\nc,d\n', "line 2: broken quoting"),
        ("x.csv", "src,mt,hter\na,b,nan\n", "line 2: HTER 'nan' is not a number"),
        ("x.csv", "src,mt,hter\na,b,25\n", "line 2: HTER 25 is outside"),
        ("x.csv", "src,mt\n", "holds no sentences"),
        ("x.jsonl", '{"src": "a", "mt": "b"}\n{"src": "a"}\n', "line 2: mt is missing"),
        ("x.jsonl", '{"src": "a", "mt": 7}\n', "line 1: mt must be text"),
        ("x.parquet", "src,mt\n", "not a Parquet file"),
        ("x.tsv", "src\tmt\na\t" + "b" * 10_001, "line 2: mt has 10,001 characters"),
        ("x.csv", '\ufeff"src",mt\na,b\n\ufeff"src",mt\n', "line 3: the header is repeated"),
        ("x.csv", "src,mt,mt\na,b,c\n", "two columns are named 'mt'"),
        ("x.tsv", "src\tmt\tpe\na\tb\n", "line 2: 2 cells under 3 columns"),
        ("x.csv", "src,mt,hter\na,b," + "1" * 60_000 + "x", "line 2: HTER '1111"),
        ("x.csv", "src,mt\n" + "a" * (10**7 + 1), "line 2: past the limit of 10,000,000"),
        ("x.csv", "src,mt" + ",c" * 50_000, "50,002 columns"),
        ("x.jsonl", '{"src": "a", "mt": "b", "n": ' + "1" * 5000 + "}", "too many digits"),
        *(("x.jsonl", '{"x": ' + "[" * n + "]" * n + "}", "line 1: nested past") for n in (40, 100_000)),
    ],
    ids=range(20),
)
def test_what_cannot_be_read_is_named(name, content, cause, tmp_path):
    with pytest.raises(InputError, match=cause):
        read(tmp_path / name, content)


@pytest.mark.parametrize(
    ("name", "content", "rows"),
    [
        ("x.csv", "src,mt\n  a, b\n", [("  a", " b")]),
        ("x.csv", 'src, mt\na, "b, c"\n', [("a", "b, c")]),
        ("x.csv", "src,Comment,mt,Comment\na,x,b,y\n", [("a", "b")]),
        ("x.tsv", "src\tmt\tcomment\na\tb\tx\nc\td\n", [("a", "b"), ("c", "d")]),
    ],
)
def test_spaces_stay_and_columns_that_are_not_read_may_repeat_or_be_trimmed(name, content, rows, tmp_path):
    assert [row[:2] for row in read(tmp_path / name, content)] == rows


def test_damage_within_a_parquet_file_is_named(tmp_path):
    pq.write_table(pa.table({"src": list(map(str, range(999))), "mt": ["b"] * 999}), file := tmp_path / "x.parquet")
    with pytest.raises(InputError, match=r"x\.parquet: damaged"):
        read(file, file.read_bytes()[:4] + bytes(200) + file.read_bytes()[204:])


def test_columns_settle_what_is_ambiguous(tmp_path):
    assert read(tmp_path / "x.csv", "English,mt,target\na,b,c\n", columns={"src": "english", "mt": "target"}) == [
        ("a", "c", None)
    ]


@pytest.mark.parametrize("habit", HABITS)
@pytest.mark.parametrize("options", [None, {}, {"delimiter": ";"}, {"delimiter": "\t", "quoting": csv.QUOTE_ALL}])
def test_a_table_without_a_header(options, habit, tmp_path):
    name = "x.csv" if options in ({}, {"delimiter": ";"}) else "x.tsv"
    content = HABITS[habit](as_tsv(ROWS) if options is None else as_csv(ROWS, **options))
    assert read(tmp_path / name, content, columns=parse_mapping(["src,mt,_,hter"])) == EXPECTED
    with pytest.raises(InputError, match=r"line 1: 4 cells under 2 columns.*every column"):
        read(tmp_path / name, columns=parse_mapping(["src,mt"]))


def test_commas_in_the_sentences_do_not_hide_the_semicolons(tmp_path):
    content, columns = "sep=;\nYes, sir;Ja\nNo;Nein\n", parse_mapping(["src,mt"])
    assert read(tmp_path / "x.csv", content, columns=columns) == [("Yes, sir", "Ja", None), ("No", "Nein", None)]


def test_columns_named_after_languages_give_them(tmp_path):
    (file := tmp_path / "x.csv").write_text("English,zh-Hant,fr,max_length\na,b,c,n/a\nd,e,f,3\n")
    segments = Split(str(file), ReadOptions(columns=parse_mapping(["src=English,mt=zh-Hant"]))).segments()
    assert [(s.pair, s.context.target_tag, s.context.max_length) for s in segments] == [
        ("en-zh", "zh-Hant", limit) for limit in (None, 3)
    ]


def test_a_header_is_not_read_as_a_sentence(tmp_path):
    with pytest.raises(InputError, match="line 1: this row is a header"):
        read(tmp_path / "x.csv", "target,source\na,b\n", columns=parse_mapping(["src,mt"]))


def test_a_rows_context_and_pseudo_pe_are_its_own_and_survive_json(tmp_path):
    (file := tmp_path / "x.csv").write_text("src,mt,ppe,lp,Max length\na,b,c,en-zh-Hant,12\na,b, ,,\n")
    segments = list(Split(str(file), ReadOptions.for_pair("en-US_zh-CN")).segments())
    assert [(s.pseudo_pes, s.context.target_tag, s.context.max_length) for s in segments] == [
        ([["c"]], "zh-Hant", 12),
        ([], "zh-CN", None),
    ]
    assert [Segment(**json.loads(json.dumps(asdict(s)))).context for s in segments] == [s.context for s in segments]


def test_an_empty_line_is_an_empty_sentence(tmp_path):
    write_split(tmp_path / "dev", src=["a", "b", "c"], mt=["x", "", ""])
    assert [mt for _, mt, _ in read(tmp_path / "dev")] == ["x", "", ""]


@given(st.lists(st.integers(0, 40), min_size=30), st.randoms())
def test_the_dev_split_keeps_equal_sources_together_in_any_row_order(sources, random):
    segments = [parse_segment({"src": f"s {s}", "mt": f"t {at}"}, at, None, False) for at, s in enumerate(sources)]
    dev = list(filter(held_out(segments, 0), segments))
    train = [segment for segment in segments if segment not in dev]
    assert len({segment.src for segment in dev}) == round(len(set(sources)) / 8)
    assert not {segment.src for segment in train} & {segment.src for segment in dev}
    assert list(filter(held_out(random.sample(segments, len(segments)), 0), segments)) == dev


def test_one_table_gives_an_eighth_of_its_sources_to_dev(space, tmp_path):
    (tmp_path / "all.csv").write_text(
        as_csv([["src", "mt", "pe", "ppe"], *([f"s {n}", "t", "tu"[n % 2], "t"] for n in range(80))])
    )
    run = begin(space, [], tmp_path / "all.csv", tmp_path / "run")
    assert [len(run.corpus(name)) for name in ("train", "dev")] == [70, 10]
