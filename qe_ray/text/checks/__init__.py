"""Exact checks for what a client always rejects. In doubt they stay silent, and leave the verdict to the model."""

from qe_ray.text.checks import codes, language, numbers, shape
from qe_ray.text.flags import Flag, Texts
from qe_ray.text.languages import languages_of
from qe_ray.text.markup import blanked

_CHECKS = (codes.tags, codes.placeholders, codes.urls, numbers.numbers, shape.repetition, shape.length)


def check(src: str, mt: str, pair: str | None) -> list[Flag]:
    if not mt.strip():
        return [Flag("empty", "the translation is empty")] if src.strip() else []
    texts = Texts(src, mt, blanked(src), blanked(mt), *languages_of(pair))
    flags = [flag for one in _CHECKS for flag in one(texts)]
    return flags + (list(language.untranslated(texts)) or list(language.language(texts)))
