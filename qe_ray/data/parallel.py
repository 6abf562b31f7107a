"""A file of translations beside a file of references."""

from qe_ray.data.labelling import check_ter_length
from qe_ray.data.segment import MAX_CHARACTERS
from qe_ray.data.split import ReadOptions, warn_if_untokenised
from qe_ray.errors import InputError
from qe_ray.formats.lines import read_aligned
from qe_ray.storage import Location
from qe_ray.text.languages import languages_of
from qe_ray.text.words import tokenise


def read_parallel(hyp: str, ref: str, options: ReadOptions) -> list[tuple[list[str], list[str]]]:
    files, language = {"mt": Location.of(hyp), "pe": Location.of(ref)}, languages_of(options.pair)[1]
    if options.raw and not options.pair:
        raise InputError("--raw needs the languages: add --pair, such as --pair en-de")
    lines = list(read_aligned(files, options.encoding))
    if not lines:
        raise InputError(f"{hyp}: holds no sentences")
    if not options.raw:
        warn_if_untokenised([texts for _, texts in lines], hyp, "--raw")

    def words(name: str, text: str, number: int) -> list[str]:
        if len(text) > MAX_CHARACTERS:
            raise InputError(f"{files[name]}, line {number}: past the limit of {MAX_CHARACTERS:,} characters")
        tokens = tokenise(text, language) if options.raw else text.split()
        check_ter_length(tokens, f"{files[name]}, line {number}")
        return tokens

    return [(words("mt", texts["mt"], number), words("pe", texts["pe"], number)) for number, texts in lines]
