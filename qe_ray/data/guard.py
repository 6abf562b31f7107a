"""The one guard on what commands write: no input is replaced, nor anyone else's work, and one writes at a time."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager

from qe_ray.data.split import Split
from qe_ray.errors import InputError
from qe_ray.formats import jobs
from qe_ray.formats.own import COMPANIONS, is_part, is_resaved_review
from qe_ray.formats.replacing import has_other_translations, is_users_table
from qe_ray.lease import Lease
from qe_ray.storage import Location

# What a command reads. None stands for an option that was not given.
Reads = Iterable[Split | Location | str | None]
_LOCK = ".qe-ray-lock"


def _files(reads: Reads) -> Iterator[Location]:
    for one in reads:
        if isinstance(one, Split):
            yield from one.all_files
        elif one:
            where = Location.of(one)
            yield from where.files_below() if where.is_dir() else [where]


def refuse_inputs(outputs: Iterable[Location], reads: Reads) -> None:
    """By whatever path they are reached."""
    if not (present := {file.identity(): file for file in outputs if file.is_file()}):
        return
    for file in _files(reads):
        if out := present.get(file.identity()):
            which = "the input" if out == file else f"the input {file}"
            raise InputError(f"--out {out}: that is {which}; choose another --out")


def _refuse_other_work(out: Location, job: Split | None) -> None:
    if not out.is_file() or not out.size():
        return
    # A link's own name says nothing of what it leads to.
    for file in dict.fromkeys([out, out.resolved()]):
        if is_resaved_review(file):
            raise InputError(f"--out {out}: has been edited since it was written; delete it, or choose another --out")
        if file.suffix in jobs.FORMATS:
            theirs = job is None or has_other_translations(file, job.location, job.options)
        else:
            theirs = is_users_table(file) and not (out + COMPANIONS[0]).is_file()
        if theirs:
            raise InputError(
                f"--out {out}: holds other translations, which would be lost; delete it, or choose another --out"
            )


def check_file(out: Location, reads: Reads) -> None:
    """A job file may be written back over itself, since it loses nothing."""
    out.refuse_unless_file()
    if is_part(out.resolved()):
        raise InputError(f"--out {out}: that is a part of a corpus job; choose another --out")
    reads = list(reads)
    splits = [one for one in reads if isinstance(one, Split)]
    written_back = len(splits) == 1 and out.suffix in jobs.FORMATS and splits[0].location.suffix in jobs.FORMATS
    job = splits[0] if written_back else None
    if job:
        reads = [*(one for one in reads if one is not job), *(file for file in job.all_files if file != job.location)]
    refuse_inputs([out, *(out + ending for ending in COMPANIONS)], reads)
    if not job or out.identity() != job.location.identity():
        _refuse_other_work(out, job)


def _lease_beside(out: Location) -> Lease:
    real = out.resolved()
    return Lease(file=real.parent / f".{real.name}{_LOCK}", subject=out)


@contextmanager
def writing_file(out: Location | str | None, reads: Reads) -> Iterator[None]:
    """Around all the work whose result is this file, so that a refusal comes first. No `out` needs no guard."""
    if not out:
        yield
        return
    file = Location.of(out)
    check_file(file, reads)
    with _lease_beside(file).hold():
        file.sweep_partial()
        yield


def visible_names(folder: Location) -> set[str]:
    """We replace no hidden file, and a killed writer leaves some."""
    if folder.is_file():
        raise InputError(f"{folder}: is a file; name a folder as --out")
    return {name for name in folder.names() if not name.startswith(".")}


def refuse_others(folder: Location, others: Iterable[str], kind: str) -> None:
    """`others` names what the folder holds that is not the command's own."""
    if first := min(others, default=None):
        raise InputError(f"{folder}: holds other files, such as {first}, and is not {kind}; choose another --out")


@contextmanager
def writing_folder(folder: Location, check: Callable[[], None] = lambda: None) -> Iterator[None]:
    """`check` refuses a folder that is someone else's, before anything is put there."""
    lease = Lease(file=folder / _LOCK, subject=folder)
    visible_names(folder)
    lease.refuse_if_held()
    check()
    with lease.hold():
        yield


def write_files(
    out: Location,
    contents: Mapping[Location, bytes | None],
    reads: Reads = (),
    is_own: Callable[[Location], bool] = lambda file: False,
) -> Sequence[Location]:
    """Files whose names we chose, in the folder or under the prefix `out`, among others that stay. None deletes one.

    Nothing is written if one is there with other content, unless it `is_own`. Returns those that were written.
    """
    refuse_inputs(contents, reads)
    for file, content in contents.items():
        if content is not None:
            file.refuse_unless_file()
        if file.is_file() and file.read_bytes() != content and not is_own(file):
            raise InputError(f"{file}: already there with other content; move or delete it, or choose another --out")
    in_folder = all(file.path.startswith(f"{out.path}/") for file in contents)
    with writing_folder(out) if in_folder else _lease_beside(out).hold():
        for file, content in contents.items():
            if content is not None:
                file.write_bytes(content)
            elif file.is_file():
                file.delete()
    return [file for file, content in contents.items() if content is not None]
