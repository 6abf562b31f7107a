"""What a service replies, and whether that will do as a translation."""

import re
from dataclasses import dataclass
from typing import Any, NamedTuple

from qe_ray.data.segment import MAX_CHARACTERS, Segment
from qe_ray.services.prompt import Prompt
from qe_ray.text.checks import check
from qe_ray.text.flags import RISKY_KINDS
from qe_ray.text.glossary import Glossary

# The opening tag may be part of the server's template, and so be missing from the reply.
_REASONING_END = re.compile(r"</(?:think|thinking|reasoning|thought)>|\[/THINK\]|<\|channel\|>final<\|message\|>", re.I)
_REASONING_START = re.compile(r"\s*(?:<(?:think|thinking|reasoning|thought)>|\[THINK\]|<\|channel\|>analysis)", re.I)
_PREAMBLE = re.compile(r"[^\n]{0,80}\btranslat[^\n]{0,60}:\**[ \t]*\n|\**Translation:\** ", re.I)
_CODE_BLOCK = re.compile(r"```\w*\n(.*)\n```", re.S)
_ELEMENT = re.compile(r"<(\w+)>(.*)</\1>", re.S)
_QUOTED = re.compile(r'["“„«]([^"“”„«»]+)["”“»]')
_QUOTES = frozenset("\"“”„«»'‘’‚「」『』《》")
_REFUSAL = re.compile(
    r"\bI(?: can(?:not|['’]t)| won['’]t| will not|(?:['’]m| am) (?:unable|not able) to) "
    r"(?:translate|assist|comply|fulfil|help with|help you with|provide)|\bas an AI\b",
    re.I,
)


@dataclass(frozen=True, kw_only=True)
class Reply:
    """As it was paid for. It is vetted on each use, so that the cache outlives a change to the checks."""

    content: str
    # The protocol's finish_reason, or "refusal".
    finish: str
    has_reasoning: bool = False

    @classmethod
    def of(cls, completion: Any) -> "Reply":
        """From a chat completion's JSON. Anything else raises ValueError."""
        match completion:
            case {"choices": [{"message": dict(message)} as choice, *_]}:
                content = message.get("content") or ""
            case _:
                raise ValueError("it has no message")
        if isinstance(content, list):
            # Mistral's reasoning models reply in parts, of which those with `text` are the answer.
            content = "".join(str(part.get("text", "")) for part in content if isinstance(part, dict))
        if not isinstance(content, str):
            raise ValueError("its content is no text")
        content.encode()  # JSON can spell half a character, which nothing could store.
        thought = message.get("reasoning_content") or message.get("reasoning") or _REASONING_START.match(content)
        finish = "refusal" if message.get("refusal") else str(choice.get("finish_reason") or "stop")
        # Paid services hide the reasoning, so a reply that spent all its tokens on it is empty.
        return cls(content=content, finish=finish, has_reasoning=bool(thought or (finish == "length" and not content)))


class Answer(NamedTuple):
    """A translation, or else in a word why there is none."""

    text: str = ""
    rejected: str | None = None


def _without_reasoning(content: str, source: str) -> str:
    """Tags of the same name in the source belong to the translation."""
    ends = list(_REASONING_END.finditer(content))
    if len(ends) > len(_REASONING_END.findall(source)):
        return content[ends[0].end() :]
    return "" if _REASONING_START.match(content) and not _REASONING_START.match(source) else content


def _lines(text: str) -> int:
    return sum(bool(line.strip()) for line in text.splitlines())


def _unwrapped(text: str, source: str) -> str:
    """Without what chat models put around a translation, unless the source has the like."""
    if (preamble := _PREAMBLE.match(text)) and (_lines(text) > _lines(source) or ":" not in source):
        text = text[preamble.end() :].strip()
    if (block := _CODE_BLOCK.fullmatch(text)) and "```" not in source:
        text = block[1].strip()
    if (element := _ELEMENT.fullmatch(text)) and f"</{element[1]}>" not in source:
        text = element[2].strip()
    if (quoted := _QUOTED.fullmatch(text)) and _QUOTES.isdisjoint(source[:1] + source[-1:]):
        text = quoted[1].strip()
    return text


def vetted(reply: Reply, prompt: Prompt, segment: Segment, glossary: Glossary | None = None) -> Answer:
    if reply.finish == "length":
        return Answer(rejected="truncated")
    if reply.finish in ("refusal", "content_filter"):
        return Answer(rejected="refused")
    text = _unwrapped(_without_reasoning(reply.content, prompt.text).strip(), prompt.text)
    if not text:
        return Answer(rejected="empty")
    # A source may itself say "I can't help with that", and then its MT does too.
    if _REFUSAL.search(text) and not _REFUSAL.search(f"{prompt.text}\n{segment.mt}"):
        return Answer(rejected="refused")
    if len(text) > MAX_CHARACTERS:
        return Answer(rejected="length")
    if _lines(text) > _lines(prompt.text):
        return Answer(rejected="commentary")
    flags = check(prompt.text, text, segment.pair, segment.context, glossary)
    failed = next((flag.kind for flag in flags if flag.kind in RISKY_KINDS), None)
    return Answer(rejected=failed) if failed else Answer(text)
