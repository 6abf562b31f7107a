"""Small input files in the layouts of WMT23, WMT25 and WMT26."""

import csv
import json

WMT23 = [
    "mt_system\tdoc_id\tseg_id\tannotator_id\tsource\ttarget\tstart_ids\tend_ids\terrors",
    'A\td\t0\tr\t"He said ""no""."\t"Er sagte ""ja""."\t10\t12\tmajor',
    'A\td\t1\tr\t"Come here.\tGeh weg."\t1\t4\tminor\t',
    'A\td\t2\tr\tGood.\t"Gut.\t-1\t-1\tno-error',
    "A\td\t3\tr\tA cat.\tEin Hund.\t2000 4\t3 99\tmajor critical",
]
WMT25_HEADER = [
    "doc_id",
    "segment_id",
    "source_lang",
    "target_lang",
    "set_id",
    "system_id",
    "source_segment",
    "hypothesis_segment",
    "reference_segment",
    "domain_name",
    "method",
]
ITEM = "official_###_eng_Latn_###_deu_Latn_###_news_###_d_###_{}"
WMT26 = [
    {"item_id": ITEM.format(0), "src": "A cat.", "ref": None, "hyps": {"A": "Eine Katze.", "-B": "Ein Hund."}},
    {"item_id": ITEM.format(1), "src": "Good.\nYes.", "ref": "Gut.", "hyps": {"A": " Gut.\nNein.", "-B": ""}},
]


def write_wmt23(folder, columns=None):
    file = folder / "2022_en-de_dev_processed.tsv"
    file.write_text("".join("\t".join(line.split("\t")[:columns]) + "\n" for line in WMT23), "utf-8")
    return file


def write_wmt25(folder, task, **labels):
    """Task 1's file is unquoted, with spaces around its escapes; task 2's is quoted where needed."""
    texts = [('"Good.\nYes."', '"Gut.\nNein."'), ('"Good.\nYes."', '- Gut.\n"Ja"'), ("A cat.", "Ein Hund.")]
    rows = [[*WMT25_HEADER, *labels]]
    for at, (segment, system) in enumerate([("0", "A"), ("0", "B"), ("1", "A")]):
        escaped = [text.replace("\n", " \\n " if task == 1 else "\\n") for text in texts[at]]
        keys = ["d", segment, "en", "de_DE", "official", system]
        rows.append([*keys, *escaped, "NaN" * (task == 1), "news", "ESA", *(str(own[at]) for own in labels.values())])
    with (file := folder / f"task{task}.tsv").open("w", encoding="utf-8", newline="") as stream:
        if task == 1:
            stream.writelines("\t".join(row) + "\n" for row in rows)
        else:
            csv.writer(stream, delimiter="\t").writerows(rows)
    return file


def write_wmt26(folder, **labels):
    items = [item | {name: own[at] for name, own in labels.items()} for at, item in enumerate(WMT26)]
    (file := folder / "items.jsonl").write_text("".join(json.dumps(item) + "\n" for item in items), "utf-8")
    return file
