"""Keeps a client's settings, credentials and caches apart from the user's."""

import re
from collections.abc import Iterable

_SETTINGS = re.compile(
    r"(HF_|HUGGING_?FACE_|AWS_|RUNAI_|LOADSTONE_HTTP_|SSL_CERT_).*"
    r"|TRANSFORMERS_OFFLINE|.*_CA_BUNDLE|.*_PROXY",
    re.IGNORECASE,
)


def network_settings(names: Iterable[str]) -> list[str]:
    """Those of the environment variables that say where a client goes, and as whom."""
    return [name for name in names if _SETTINGS.fullmatch(name)]
