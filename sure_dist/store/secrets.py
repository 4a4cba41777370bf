"""Keep credentials out of messages, which a store may record."""

import os
import re

_SECRET_NAME = re.compile("SECRET|TOKEN|PASSWORD|PASSWD|CREDENTIAL|_KEY", re.IGNORECASE)
_IN_URL = re.compile(r"(?<=://)[^/\s:@]+:[^/\s@]+(?=@)")


def without_secrets(texts: list[str]) -> list[str]:
    """Blank out passwords in URLs, and the values of environment variables whose names suggest a secret."""
    if not texts:
        return texts
    secrets = [value for name, value in os.environ.items() if len(value) >= 6 and _SECRET_NAME.search(name)]
    pattern = re.compile("|".join([*map(re.escape, sorted(secrets, key=len, reverse=True)), _IN_URL.pattern]))
    return [pattern.sub("***", text) for text in texts]
