"""What a file says about a row, beyond its two texts."""

from dataclasses import dataclass

from qe_ray.text.languages import parse_pair_tags


@dataclass(frozen=True, kw_only=True)
class RowContext:
    # With script and region, as in zh-Hant or de-CH.
    source_tag: str = ""
    target_tag: str = ""
    # The placeholder syntaxes that the file declares or denies, by gettext's names: c-format, no-c-format, qt-format.
    formats: frozenset[str] = frozenset()
    # A plural form that serves one number only may say it in words.
    number_optional: bool = False
    # A plural form may follow the source's singular or its plural. This is the one that is not the row's source.
    other_source: str = ""
    max_length: int | None = None
    # char or byte. Other units, such as pixel, cannot be checked.
    length_unit: str = "char"
    # Text that may stay untranslated.
    protected: tuple[str, ...] = ()
    # The developer's note to translators.
    note: str = ""

    def tags(self, pair: str | None) -> tuple[str, str]:
        """The source's and the target's. What the context does not say, the pair does."""
        source, target = parse_pair_tags(pair or "") or ("", "")
        return self.source_tag or source, self.target_tag or target
