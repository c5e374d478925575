"""What a confined pip is given of the server's own pip settings."""

import configparser
import os
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

_PROXIES = ("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY")
_CERTIFICATES = (
    *("SSL_CERT_FILE", "SSL_CERT_DIR", "GIT_SSL_CAINFO"),
    *("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"),
)
_READS = (
    *("PIP_FIND_LINKS", "PIP_INDEX_URL", "PIP_EXTRA_INDEX_URL", "PIP_CONSTRAINT"),
    *("PIP_BUILD_CONSTRAINT", "PIP_CERT", "PIP_CLIENT_CERT", *_CERTIFICATES),
)
# A cache that all builds wrote would let one agent's build change another's packages.
_WRITES = ("PIP_CACHE_DIR", "PIP_LOG", "PIP_SRC")


def variables() -> dict[str, str]:
    """The configuration files become variables too, since the confined pip cannot read them."""
    network = (*_PROXIES, *map(str.lower, _PROXIES), *_CERTIFICATES)
    given = {k: v for k, v in os.environ.items() if k.startswith("PIP_") or k in network}
    kept = {name: value for name, value in (_from_files() | given).items() if name not in _WRITES}
    return kept | {"PIP_CONFIG_FILE": os.devnull, "PIP_NO_CACHE_DIR": "1"}


def paths(settings: Mapping[str, str]) -> Iterator[Path]:
    """The local files and folders that these settings tell pip to read."""
    for word in (word for name in _READS for word in settings.get(name, "").split()):
        path = Path(url2pathname(urlsplit(word).path) if word.startswith("file:") else word)
        if path.is_absolute():
            yield path


def _from_files() -> dict[str, str]:
    parser = configparser.RawConfigParser(strict=False)
    parser.read(_files(), encoding="utf-8")
    return {
        "PIP_" + name.removeprefix("--").replace("-", "_").upper(): _expanded(value)
        for section in ("global", "install")
        if parser.has_section(section)
        for name, value in parser.items(section)
    }


def _expanded(value: str) -> str:
    return " ".join(map(os.path.expanduser, value.split()))


def _files() -> list[Path]:
    """In the order in which pip reads them. A later one wins."""
    chosen = os.environ.get("PIP_CONFIG_FILE", "")
    if chosen == os.devnull:
        return []
    shared = (os.environ.get("XDG_CONFIG_DIRS") or "/etc/xdg").split(os.pathsep)
    files = [*(Path(folder, "pip/pip.conf") for folder in shared), Path("/etc/pip.conf")]
    if not Path(chosen).is_file():
        own = os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config"
        files += [Path.home() / ".pip/pip.conf", Path(own, "pip/pip.conf")]
    return [*files, Path(sys.prefix, "pip.conf"), *([Path(chosen)] if chosen else [])]
