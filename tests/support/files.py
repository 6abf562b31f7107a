"""Making users' files, and reading them back."""

import openpyxl

from qe_ray.data.dataset import open_splits
from qe_ray.formats.reading import ReadOptions


def write(folder, files):
    """Returns the first file."""
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder / next(iter(files))


def workbook(file, **sheets):
    book = openpyxl.Workbook()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(file)
    return file


def splits_of(where, pair=None, out=None, **options):
    """As `score` opens them."""
    wheres = list(map(str, where)) if isinstance(where, list) else str(where)
    return open_splits(wheres, ReadOptions.for_pair(pair, raw=True, **options), without=out)


def read(where, pair=None, **options):
    """Each segment with its row."""
    return [both for split in splits_of(where, pair, **options) for both in split.rows()]


def texts(where, pair=None, **options):
    return [(segment.pair, segment.src, segment.mt) for segment, _ in read(where, pair, **options)]


def left_alone(where, pair=None, **options):
    (split,) = splits_of(where, pair, **options)
    list(split.cells())
    return dict(split.table.left_alone)


def xliff_1(units, namespaces="", target="de"):
    return (
        f'<xliff version="1.2" xmlns="urn:oasis:names:tc:xliff:document:1.2" {namespaces}>\n'
        f'<file original="a" source-language="en" target-language="{target}"><body>\n{units}\n</body></file></xliff>\n'
    )


def xliff_2(units):
    return (
        '<xliff version="2.0" xmlns="urn:oasis:names:tc:xliff:document:2.0" srcLang="en" trgLang="de"'
        ' xmlns:mtc="urn:oasis:names:tc:xliff:matches:2.0" xmlns:slr="urn:oasis:names:tc:xliff:sizerestriction:2.0">\n'
        f'<file id="f">\n{units}\n</file></xliff>\n'
    )


def trans_unit(src, mt, attributes='id="1"', state="", more=""):
    return f"<trans-unit {attributes}><source>{src}</source><target {state}>{mt}</target>{more}</trans-unit>"


def catalogue(entries, language="de", rule="n != 1", charset="UTF-8"):
    return (
        f'msgid ""\nmsgstr ""\n"Language: {language}\\n"\n"Content-Type: text/plain; charset={charset}\\n"\n'
        f'"Plural-Forms: nplurals=2; plural={rule};\\n"\n\n{entries}\n'
    )
