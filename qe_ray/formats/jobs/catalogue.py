"""The syntax of PO files. No library both reads C's escapes as gettext does and says where each entry lies."""

import codecs
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from qe_ray.errors import InputError
from qe_ray.formats.jobs.units import SIGNATURE, content_of, printable
from qe_ray.storage import Location

_CHARSET = re.compile(rb"Content-Type:[^\n]{0,80}?charset=([\w.:-]{1,40})", re.IGNORECASE)
_TOKEN = re.compile(
    r'\s*+(?:"(?P<string>(?:[^"\\]++|\\.)*+)"|#.*'
    r"|(?P<keyword>msgctxt|msgid_plural|msgid|msgstr(?:\s*+\[\s*+(?P<form>[0-9]{1,3})\s*+\])?|domain))"
)
_ESCAPE = re.compile(r'\\([0-7]{1,3}|x[0-9a-fA-F]++|[abfnrtv"\\])')
_LETTERS = dict(zip('abfnrtv"\\', b'\a\b\f\n\r\t\v"\\', strict=True))
_OUR_COMMENT = f"# {SIGNATURE}".encode()


@dataclass
class Entry:
    # The line before which a translator's comment belongs.
    comment_line: int
    obsolete: bool = False
    # By keyword, such as msgid or msgstr[1], its text and its line.
    texts: dict[str, str] = field(default_factory=dict)
    lines: dict[str, int] = field(default_factory=dict)
    flags: list[str] = field(default_factory=list)
    developer_comments: list[str] = field(default_factory=list)

    @property
    def key(self) -> tuple[str | None, str]:
        return self.texts.get("msgctxt"), self.texts["msgid"]

    @property
    def forms(self) -> dict[int, str]:
        """The translations of an entry with a plural."""
        return {int(name[7:-1]): text for name, text in self.texts.items() if name.startswith("msgstr[")}


def _charset(content: bytes) -> str:
    """A template says CHARSET, and like a file without a header is UTF-8."""
    declared = _CHARSET.search(content)
    try:
        return codecs.lookup(declared[1].decode()).name if declared else "utf-8"
    except LookupError:
        return "utf-8"


def _unescaped(string: str, charset: str) -> bytes:
    """A numeric escape stands for one byte of the charset."""
    found = bytearray()
    for at, part in enumerate(_ESCAPE.split(string)):
        if at % 2 == 0:
            found += part.encode(charset)
        else:
            found.append(_LETTERS.get(part) or (int(part[1:][-2:], 16) if part[0] == "x" else int(part, 8) % 256))
    return bytes(found)


def _may_follow(keyword: str, earlier: dict[str, int]) -> bool:
    if keyword in earlier:
        return False
    if keyword in ("msgctxt", "msgid"):
        return earlier.keys() <= {"msgctxt"}
    if keyword.startswith("msgstr["):
        return "msgid_plural" in earlier
    return next(reversed(earlier), None) == "msgid"


class Catalogue:
    def __init__(self, file: Location) -> None:
        content = content_of(file)
        self._file, self._charset = file, _charset(content)
        self._mark = codecs.BOM_UTF8 if content.startswith(codecs.BOM_UTF8) else b""
        self._lines = content.removeprefix(self._mark).splitlines(keepends=True)
        self._number = 0
        try:
            entries = list(self._entries())
        except (UnicodeError, LookupError) as error:
            raise self._error(f"not {self._charset} text, as its header declares or implies") from error
        self.entries = [entry for entry in entries if entry.key != (None, "")]
        header = next((e.texts.get("msgstr", "") for e in entries if e.key == (None, "") and not e.obsolete), "")
        fields = (line.partition(":") for line in header.split("\n"))
        self.header = {name.strip().lower(): value.strip() for name, _, value in fields}

    def _error(self, problem: str) -> InputError:
        return InputError(f"{self._file}, line {self._number}: {problem}")

    def _tokens(self) -> Iterator[tuple[str, str, bool]]:
        """Each one's kind and text, and whether it is obsolete. A comment's kind is its mark, such as `#.`."""
        for content in self._lines:
            self._number += 1
            line = content.decode(self._charset).strip()
            if obsolete := line.startswith("#~"):
                line = line[2:].strip()
            if line.startswith("#") or (obsolete and line.startswith("|")):
                yield "#|" if line[0] == "|" else line[:2], line[2:].strip(), obsolete
                continue
            at = 0
            while at < len(line):
                token = _TOKEN.match(line, at)
                if not token:
                    raise self._error(
                        f"expected a keyword, a quoted string or a comment, not {line[at:].strip()!r:.40}"
                    )
                if token["keyword"]:
                    yield "keyword", f"msgstr[{int(token['form'])}]" if token["form"] else token["keyword"], obsolete
                elif token["string"] is not None:
                    yield "string", token["string"], obsolete
                at = token.end()

    def _finished(self, entry: Entry, strings: dict[str, list[bytes]]) -> Entry:
        if not all(strings.values()) or not next(reversed(strings)).startswith("msgstr"):
            self._number = next(iter(entry.lines.values()))
            raise self._error("this entry lacks its msgstr, or a keyword lacks its string")
        entry.texts = {name: b"".join(parts).decode(self._charset) for name, parts in strings.items()}
        return entry

    def _entries(self) -> Iterator[Entry]:
        entry, strings, keyword, last_string = Entry(0), dict[str, list[bytes]](), "", 0
        for kind, text, obsolete in self._tokens():
            is_keyword = kind == "keyword"
            if keyword.startswith("msgstr") and kind != "string" and (not is_keyword or not text.startswith("msgstr")):
                if last_string == self._number:
                    raise self._error("an entry must start on a line of its own")
                yield self._finished(entry, strings)
                entry, strings, keyword = Entry(0), {}, ""
            if kind == "string":
                if not keyword:
                    raise self._error("a string without a keyword before it")
                last_string = self._number
                strings.get(keyword, []).append(_unescaped(text, self._charset))
            elif is_keyword and text == "domain" and not strings:
                keyword = text
            elif is_keyword:
                if not _may_follow(text, entry.lines):
                    raise self._error(f"{text} is out of place; an entry is msgctxt, msgid, msgid_plural, msgstr")
                keyword, entry.obsolete = text, obsolete
                strings[text], entry.lines[text] = [], self._number
            elif kind == "#,":
                entry.flags += [flag.strip() for flag in text.split(",")]
            elif kind == "#.":
                entry.developer_comments.append(text)
            if not entry.comment_line and (strings or kind in ("#.", "#:", "#,", "#|")):
                entry.comment_line = self._number
        if strings:
            yield self._finished(entry, strings)

    def with_comments(self, comments: Mapping[int, Sequence[str]]) -> bytes:
        """The file with our comments before these lines, in place of our earlier ones."""
        pieces = [self._mark]
        first_end = next((line[len(line.rstrip(b"\r\n")) :] for line in self._lines), b"")
        for number, line in enumerate(self._lines, 1):
            end = line[len(line.rstrip(b"\r\n")) :] or first_end or b"\n"
            for comment in comments.get(number, ()):
                # gettext joins a line that ends in a backslash to the next, even in a comment.
                text = printable(comment).encode(self._charset, "backslashreplace")
                pieces.append(_OUR_COMMENT + text + (b" " if text.endswith(b"\\") else b"") + end)
            if not line.startswith(_OUR_COMMENT):
                pieces.append(line)
        return b"".join(pieces)
