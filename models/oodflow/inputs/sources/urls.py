"""Naming a URL without its secrets."""

import re

_SCHEME = re.compile(r"([a-z][a-z0-9+.-]+):(//?)", re.IGNORECASE)
_HOST_AND_PORT = re.compile(r"([\w.-]+|\[[0-9a-f:.]+\])(:[0-9]{1,5})?", re.IGNORECASE)
_CREDENTIALS = re.compile(r"[^/\\]+:.*@", re.DOTALL)


def is_url(text: str) -> bool:
    """Whether a path that does not exist was meant as an address, perhaps with its scheme mistyped or left out."""
    return bool(_SCHEME.match(text) or _CREDENTIALS.match(text))


def host_of(url: str) -> str | None:
    """The host and port that FFmpeg would connect to. None if they are malformed."""
    authority = re.split(r"[/?#]", url.partition("://")[2], maxsplit=1)[0]
    host = authority.rpartition("@")[2]
    return host if _HOST_AND_PORT.fullmatch(host) else None


def is_ambiguous(url: str) -> bool:
    """Whether an @ follows the host. Then what looks like the host may be a piece of a password."""
    return bool(re.search(r"[/?#].*@", url.partition("://")[2], re.DOTALL))


def without_secrets(url: str) -> str:
    """Only the scheme and the host. Cameras take secrets before the host, in the path and in the query."""
    scheme = _SCHEME.match(url)
    host = None if is_ambiguous(url) else host_of(url)
    return f"{scheme[1] if scheme and scheme[2] == '//' else 'url'}://{host or '(hidden)'}"
