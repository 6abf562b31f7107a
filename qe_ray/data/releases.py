"""The layouts in which the shared tasks released their data, each turned into line-aligned files."""

import csv
import io
import re
import statistics
import tarfile
import zipfile
from collections.abc import Callable, Iterable, Mapping
from pathlib import PurePosixPath

from qe_ray.data.segment import without_eos
from qe_ray.errors import RunError
from qe_ray.metrics.layouts import interleaved
from qe_ray.text.languages import languages_of
from qe_ray.text.words import tokenise, unescaped

# Contents by file name, or a split's by ending.
Files = dict[str, bytes]
_SPLIT_FILE = re.compile(r"(?:train|dev|test\d*)\.([\w.-]+)")


def tar_members(content: bytes) -> Files:
    with tarfile.open(fileobj=io.BytesIO(content)) as tar:
        return {m.name.removeprefix("./"): file.read() for m in tar if m.isfile() and (file := tar.extractfile(m))}


def unpacked(path: str, content: bytes) -> Files:
    """Plain files by their base name alone, so that no path or link in an archive is ever followed."""
    files = {path: content}
    if path.endswith(".zip"):
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            files = {member.filename: archive.read(member) for member in archive.infolist() if not member.is_dir()}
    elif path.endswith(".tar.gz"):
        files = tar_members(content)
    named = {PurePosixPath(name).name: content for name, content in files.items()}
    # macOS adds a hidden twin of each file.
    return {name: content for name, content in named.items() if not name.startswith(".")}


def _lines(content: bytes) -> list[str]:
    return [line.rstrip("\r") for line in content.decode().removesuffix("\n").split("\n")]


def _file(lines: Iterable[object]) -> bytes:
    return "".join(f"{line}\n" for line in lines).encode()


def ending_in(files: Files, ending: str) -> bytes:
    return next(content for name, content in sorted(files.items()) if name.endswith(ending))


def _tokenised(lines: Iterable[str], pair: str) -> bytes:
    """Some releases tokenise the MT, but not the source."""
    return _file(" ".join(tokenise(line, languages_of(pair)[0])) for line in lines)


def _line_aligned(split: Files, files: Files, pair: str) -> Files:
    return {match[1]: content for name, content in files.items() if (match := _SPLIT_FILE.fullmatch(name))}


def _with_gold_tags(split: Files, files: Files, pair: str) -> Files:
    """test21's tags come as a submission, a line a word. They refer to the .tok files, which get all labels too."""
    found = _line_aligned(split, files, pair)

    def tags(kind: str) -> list[list[str]]:
        rows: list[list[str]] = [[] for _ in _lines(found["src"])]
        for cells in (line.split("\t") for line in _lines(files[f"task2_wordlevel_{kind}.tags"])):
            rows[int(cells[3])].append(cells[-1])
        return rows

    found["tags"] = _file(" ".join(row) for row in map(interleaved, tags("mt"), tags("gaps")))
    found["source_tags"] = _file(map(" ".join, tags("src")))
    return found | {f"tok.{name}": found[name] for name in ("tags", "source_tags", "hter", "da") if name in found}


def _with_eos_tags(split: Files, files: Files, pair: str) -> Files:
    """A split may come as several archives, one after another."""
    found = {name: ending_in(files, f".{name}") for name in ("src", "mt", "tags")}
    if any(name.startswith("mqm") for name in files):
        found["src"] = _tokenised(_lines(found["src"]), pair)
    else:
        found["hter"] = ending_in(files, ".hter")
    return {name: split.get(name, b"") + _file(_lines(content)) for name, content in found.items()}


def _table(content: bytes) -> list[dict[str, str]]:
    return list(csv.DictReader(io.StringIO(content.decode(), newline="")))


def _direct_assessments(split: Files, files: Files, pair: str) -> Files:
    """They follow the order of the sentences. MLQE-PE's tables are unquoted, and WMT22's quoted."""
    if any(name.endswith(".tsv") for name in files):
        header, *cells = (line.split("\t") for line in _lines(ending_in(files, ".tsv")))
        rows = [dict(zip(header, row, strict=True)) for row in cells]
    else:
        rows = _table(ending_in(files, "_da.csv"))
    return {"da": _file(row["z_mean"] for row in rows)}


def _letters(source: str, mt: str) -> str:
    return "".join(unescaped(f"{source} {without_eos(mt)}").split()).lower()


def _mqm_scores(split: Files, files: Files, pair: str) -> Files:
    """The table has other rows than the tags' files, so they are matched by text. A row without a score stays blank."""
    rows = _table(ending_in(files, ".csv"))
    texts, keys = list(map(_letters, _lines(split["src"]), _lines(split["mt"]))), []
    scores: dict[str, list[float]] = {}
    for row in rows:
        keys.append(_letters(row["src"], row["mt"]))
        scores.setdefault(keys[-1], []).append(float(row.get("z_score") or row["zscore"]))
    if keys == texts:
        return {"mqm": _file(row.get("z_score") or row["zscore"] for row in rows)}
    return {"mqm": _file(statistics.fmean(scores[text]) if text in scores else "" for text in texts)}


def _critical_errors(split: Files, files: Files, pair: str) -> Files:
    _, source, mt, _, label = zip(*(line.split("\t") for line in _lines(ending_in(files, ".tsv"))), strict=True)
    return {"src": _tokenised(source, pair), "mt": _file(mt), "critical": _file(label)}


_KINDS: Mapping[str, Callable[[Files, Files, str], Files]] = {
    "lines": _line_aligned,
    "gold": _with_gold_tags,
    "eos": _with_eos_tags,
    "da": _direct_assessments,
    "mqm": _mqm_scores,
    "critical": _critical_errors,
}


def add_download(split: Files, kind: str, path: str, content: bytes, pair: str) -> None:
    try:
        split |= _KINDS[kind](split, unpacked(path, content), pair)
    except (KeyError, ValueError, IndexError, StopIteration) as error:
        raise RunError(f"{path}: is not laid out as expected ({error!r}); nothing was written") from error
    if "src" not in split:
        raise RunError(f"{path}: holds no .src file; nothing was written")
