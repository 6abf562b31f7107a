"""Which chat service to ask. The key is no part of it, so it can be shown and stored."""

import ipaddress
import os
from dataclasses import dataclass
from urllib.parse import urlsplit

from qe_ray.errors import InputError

# Not OPENAI_API_KEY, which would then go to whichever service is named.
KEY_VARIABLE = "QE_RAY_SERVICE_KEY"
CONCURRENCY, TIMEOUT = 4, 120.0
_MOST_CONCURRENCY = 256


def check_url(url: str) -> None:
    """The message leaves the address out, since it may hold a secret."""
    if any(sign in url for sign in "@?#"):
        raise InputError(f"a service's address may hold no password or query; put the key in {KEY_VARIABLE}")
    try:
        parts = urlsplit(url)
        is_sound = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_sound = False
    if not is_sound or not url.isprintable() or any(sign in url for sign in " \\"):
        raise InputError("a service's address must look like http://127.0.0.1:8080/v1 or https://HOST/v1")


@dataclass(frozen=True)
class Service:
    """A server that speaks OpenAI's chat protocol, and the model to ask for.

    `concurrency` is the most requests at a time, and `timeout` the seconds to wait for one answer.
    A key is read from the environment variable QE_RAY_SERVICE_KEY.
    """

    url: str
    model: str
    concurrency: int = CONCURRENCY
    timeout: float = TIMEOUT

    def __post_init__(self) -> None:
        check_url(self.url)
        if not self.model.strip():
            raise InputError("a service needs the name of its model")
        if not 1 <= self.concurrency <= _MOST_CONCURRENCY:
            raise InputError(f"a service's concurrency must be from 1 to {_MOST_CONCURRENCY}, not {self.concurrency}")
        if not 0 < self.timeout <= 86_400:
            raise InputError(f"a service's timeout must be above 0 seconds and at most a day, not {self.timeout:g}")

    @property
    def is_loopback(self) -> bool:
        """By its spelling alone: no name is looked up."""
        host = urlsplit(self.url).hostname or ""
        try:
            return ipaddress.ip_address(host).is_loopback
        except ValueError:
            return host == "localhost"

    @property
    def is_encrypted(self) -> bool:
        return urlsplit(self.url).scheme == "https"

    def key(self) -> str:
        """Empty if there is none. Refused if it could not be sent safely."""
        key = os.environ.get(KEY_VARIABLE, "").strip()
        if not (key.isascii() and key.isprintable()):
            raise InputError(f"{KEY_VARIABLE} holds a line break or another character that no key has")
        if key and not (self.is_encrypted or self.is_loopback):
            raise InputError(
                f"{self.url}: {KEY_VARIABLE} is set, and a key is not sent over plain HTTP to another machine; "
                "use https:// or an SSH tunnel, or unset it"
            )
        return key
