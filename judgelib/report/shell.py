"""Commands that are shown for a person to paste."""

import re
import shlex
from collections.abc import Iterable


def shell_command(words: Iterable[str]) -> str:
    """SQL reads better in double quotes, where those are safe."""
    quoted = (
        f'"{word}"' if "'" in word and not re.search(r'["$`\\!]', word) else shlex.quote(word)
        for word in words
    )
    return " ".join(quoted)
