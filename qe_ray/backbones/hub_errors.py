"""Why the Hugging Face hub gave no file, and what to do about it."""

import re

from qe_ray.errors import first_line

_ELSEWHERE = "copy the hub's cache (HF_HOME) from a machine that has the model"
_LOG_IN = "log in with `hf auth login` or set HF_TOKEN"
_PROXY = "check HTTPS_PROXY, ALL_PROXY and NO_PROXY"
_LIMITED = f"the hub limits how much you may ask of it; wait a few minutes, or {_LOG_IN}"
# By the name of a class, since the client's HTTP library differs between its versions. The first that fits holds.
_BY_CLASS = {
    "GatedRepoError": f"it is gated; accept its terms on its page on the hub, then {_LOG_IN}",
    "RevisionNotFoundError": "it has no such revision",
    "RepositoryNotFoundError": f"it does not exist, or is private; check the name, or {_LOG_IN}",
    "EgressLimitError": _LIMITED,
    "ProxyError": f"your proxy refused the connection; {_PROXY}",
    "OfflineModeIsEnabled": f"it is not in the cache, and HF_HUB_OFFLINE is set; unset that, or {_ELSEWHERE}",
    "TransportError": f"the hub cannot be reached; check the network, {_PROXY} and SSL_CERT_FILE, or {_ELSEWHERE}",
}
_BY_STATUS = {
    401: f"the hub did not accept your token; {_LOG_IN}",
    403: f"access was denied; check that your token may read it, and {_PROXY}",
    407: _BY_CLASS["ProxyError"],
    429: _LIMITED,
} | dict.fromkeys(range(500, 600), "the hub, or a proxy before it, is failing; try again later")
_CREDENTIALS = re.compile(r"(?<=://)[^/\s]*@")


def hub_trouble(error: BaseException) -> str:
    """The client wraps most failures in one that says only that the cache lacks the file, so their causes count too."""
    chain = [error]
    while (cause := chain[-1].__cause__) and cause not in chain:
        chain.append(cause)
    classes = {kind.__name__ for one in chain for kind in type(one).__mro__}
    statuses = {getattr(getattr(one, "response", None), "status_code", None) for one in chain}
    advice = [text for name, text in _BY_CLASS.items() if name in classes]
    advice += [text for status, text in _BY_STATUS.items() if status in statuses]
    detail = _CREDENTIALS.sub("", first_line(chain[-1]))[:200]
    return f"{advice[0]} ({detail})" if advice else detail
