"""The file that a config was read from."""

from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True)
class ConfigFile:
    """Its path, and what it then held. Neither makes two loaded configs unequal."""

    path: Path = field(compare=False)
    source: bytes = field(compare=False, repr=False)
