"""Exact checks for what a client always rejects. In doubt they stay silent, and leave the verdict to the model."""

from qe_ray.text.checks import codes, language, numbers, shape, terms
from qe_ray.text.checks.consistency import inconsistent
from qe_ray.text.context import RowContext
from qe_ray.text.flags import Flag, Texts
from qe_ray.text.glossary import Glossary
from qe_ray.text.languages import language_of
from qe_ray.text.markup import blanked

__all__ = ["check", "inconsistent"]
_CHECKS = (codes.tags, codes.placeholders, codes.urls, numbers.numbers, shape.repetition, shape.length)


def check(
    src: str, mt: str, pair: str | None, context: RowContext | None = None, glossary: Glossary | None = None
) -> list[Flag]:
    if not mt.strip():
        return [Flag("empty", "the translation is empty")] if src.strip() else []
    tags = (context or RowContext()).tags(pair)
    texts = Texts(src, mt, blanked(src), blanked(mt), *map(language_of, tags))
    flags = [flag for one in _CHECKS for flag in one(texts)]
    if glossary:
        flags += terms.terms(glossary.terms_in(src, *tags), texts.mt_prose, texts.target_language)
    return flags + (list(language.untranslated(texts)) or list(language.language(texts)))
