"""What an account may be called, and which spellings are one name."""

import re
import unicodedata

from ivfml.errors import UsageError
from ivfml.registry.entries import GATE

LONGEST = 64
NAME = re.compile(rf"\w[\w.@' -]{{0,{LONGEST - 1}}}")
# Phones and word processors put these in place of what was typed.
_PLAIN = str.maketrans(dict.fromkeys("\u2018\u2019\u02bc\u00b4`", "'") | dict.fromkeys("\u2010\u2011\u2013", "-"))


def tidy(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name.translate(_PLAIN)).split())


def folded(name: str) -> str:
    return tidy(name).casefold()


def checked(name: str) -> str:
    name = tidy(name)
    if not NAME.fullmatch(name):
        raise UsageError(
            f"A name has up to {LONGEST} letters, digits, spaces and . @ ' _ -, and starts with a letter or digit."
        )
    if folded(name) == GATE:
        raise UsageError(f"The history gives the name {GATE!r} to automatic decisions. Choose another.")
    return name


def fitted(name: str) -> str:
    """The nearest allowed spelling of a name that another system chose."""
    return re.sub(r"[^\w.@' -]", "_", tidy(name)).lstrip(".@' -")[:LONGEST].strip()
