"""Telling a file's bytes from text, and the few words that stand for them."""

import hashlib
import re

PLACEHOLDER = re.compile(r"\[attachment: ([^\[\]]+ bytes, sha256 [0-9a-f]{8})\]")
_NOT_TEXT = re.compile(r"[\x00-\x08\x0e-\x1a\ufffd]")
_SAMPLE_CHARS = 4096
# Placeholders are hashed into cache keys, so these must not change with a library's release.
_SIGNATURES = {
    "image/png": rb"\x89PNG",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/gif": rb"GIF8[79]a",
    "image/webp": rb"RIFF....WEBP",
    "audio/wav": rb"RIFF....WAVE",
    "application/pdf": rb"%PDF-\d",
    "application/zip": rb"PK\x03\x04",
}


def is_binary(text: str) -> bool:
    """Whether bytes that decoded to this were a file, and not text with a few flaws."""
    sample = text[:_SAMPLE_CHARS]
    is_file = sample.startswith(("%PDF-", "\ufffdPNG"))
    return is_file or len(_NOT_TEXT.findall(sample)) > max(2, 0.3 * len(sample))


def media_type(data: bytes) -> str:
    found = (name for name, start in _SIGNATURES.items() if re.match(start, data, re.DOTALL))
    return next(found, "")


def placeholder(data: bytes, stated_type: str = "") -> str:
    """The digest keeps two traces that differ only in an attachment from sharing a verdict."""
    kind = stated_type or media_type(data)
    facts = [kind, f"{len(data):,} bytes", f"sha256 {hashlib.sha256(data).hexdigest()[:8]}"]
    return f"[attachment: {', '.join(filter(None, facts))}]"
