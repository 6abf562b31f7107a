"""Good translations from or into English, to make faults in. Each row has `language`, `english` and `other`."""

import gettext
import io
import re
import zipfile
from collections.abc import Iterable, Iterator

from qe_ray.text.languages import languages_of
from qe_ray.text.markup import find_markup
from scripts.builtin.downloads import WHEELS, Downloads
from scripts.builtin.rows import DEV, TRAIN, Row, by_source, read_rows, side_of

# How much each language counts among the made rows.
LANGUAGES = {"zh": 14.0, "de": 12.0, "he": 7.0, "ru": 5.0, "ja": 6.0, "fr": 5.0, "es": 5.0, "cs": 3.0}
LANGUAGES |= dict.fromkeys(["pt", "it", "ko", "ar", "hi", "mr", "nl", "pl"], 2.0)
LANGUAGES |= dict.fromkeys(["tr", "uk", "sv", "ro", "id", "km", "ps", "et", "fi", "vi", "th", "ta", "ne"], 1.0)
LANGUAGES |= dict.fromkeys(["da", "nb", "el", "hu", "bg", "sk", "fa", "bn", "ur", "ms", "sw", "si", "tl", "ca"], 0.5)
_LOCALES = {"zh_Hans": "zh", "pt_BR": "pt", "he_IL": "he", "id_ID": "id", "sk_SK": "sk"}
_MOST_WORDS = 40
_CLEAN_PER_SOURCE = 2


def _row(pair: str, src: str, mt: str, origin: str, side: str) -> Iterator[Row]:
    source, target = languages_of(pair)
    english, other, language = (src, mt, target) if source == "en" else (mt, src, source)
    short = 0 < len(english.split()) <= _MOST_WORDS and "\n" not in english + other
    if (
        "en" in (source, target)
        and language in LANGUAGES
        and short
        and english.lower() != other.lower()
        and other.strip()
    ):
        yield {"language": language, "english": english.strip(), "other": other.strip(), "origin": origin, "side": side}


def _markup(text: str) -> list[str]:
    return sorted(markup.text for markup in find_markup(text))


def _messages(content: bytes) -> Iterator[tuple[str, str]]:
    """Of a compiled catalogue, which holds no fuzzy entry. Plurals and date formats are left out."""
    for key, translation in vars(gettext.GNUTranslations(io.BytesIO(content)))["_catalog"].items():
        english = key.rpartition("\x04")[2] if isinstance(key, str) else ""
        if re.search("[a-z]{2}", english) and _markup(english) == _markup(translation):
            yield english, translation


def catalogues(downloads: Downloads) -> Iterator[Row]:
    for name in WHEELS:
        with zipfile.ZipFile(downloads.wheel(name)) as wheel:
            for file in sorted(file for file in wheel.namelist() if file.endswith(".mo") and "/test/" not in file):
                locale = file.split("/")[-3]
                if (language := _LOCALES.get(locale, locale)) in LANGUAGES:
                    for english, translation in _messages(wheel.read(file)):
                        yield from _row(f"en-{language}", english, translation, name, side_of(english))


def tico(downloads: Downloads) -> Iterator[Row]:
    for file in sorted(downloads.release("tico-19").glob("*/*.jsonl")):
        for row in read_rows(file):
            side = side_of(row["src"], dev=40, test=60) if file.stem == DEV else TRAIN
            yield from _row(row["lp"], row["src"], row["mt"], "tico-19", side)


def from_labelled(post_edited: Iterable[Row], rated: Iterable[Row], twins: Iterable[Row]) -> Iterator[Row]:
    for row in post_edited:
        # A poor MT that was left as it was has not been checked.
        if "post_edit" in row and (row["hter"] > 0 or row.get("da", 0) > 0.3):
            yield from _row(row["lp"], row["src"], row["post_edit"], "made in mlqe-pe", row["side"])
    for clean in by_source(row for row in rated if row["mqm"] == 0 and row["origin"] in ("mqm", "bio-mqm")):
        for row in sorted(clean, key=lambda row: -row["raters"])[:_CLEAN_PER_SOURCE]:
            yield from _row(row["lp"], row["src"], row["mt"], f"made in {row['origin']}", row["side"])
    for found in (found for found in twins if not found["file"].startswith("test")):
        row = found["forwards"][0]
        yield from _row(row["lp"], row["src"], row["mt"], f"made in {row['origin']}", found["side"])
