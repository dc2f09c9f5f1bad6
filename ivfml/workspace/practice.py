"""What a clinic's consultations show beside the figures: its name, logo and prices. No model depends on these."""

from base64 import b64encode
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from ivfml.errors import UsageError
from ivfml.workspace.params import FILE, LOGO_TYPES, ClinicParams, Params
from ivfml.workspace.params import Prices as Prices

LARGEST_LOGO = 2**20


@dataclass(frozen=True)
class Practice:
    name: str
    prices: Prices | None = None
    logo: Path | None = None
    fault: str = ""
    """Why the settings could not be read. The figures need none of them, so a consultation goes on."""

    def logo_address(self) -> str:
        """The picture itself, since pages load nothing. Empty where the file is missing or too large."""
        if self.logo is None or not self.logo.is_file() or self.logo.stat().st_size > LARGEST_LOGO:
            return ""
        return f"data:{LOGO_TYPES[self.logo.suffix.lower()]};base64,{b64encode(self.logo.read_bytes()).decode()}"


def practice_of(root: Path, clinic: str) -> Practice:
    """As the file stands, committed or not, so that a new price shows at once."""
    try:
        own = _clinics(root, (root / FILE).read_bytes()).get(clinic, ClinicParams())
    except (OSError, UsageError) as error:
        return Practice(clinic, fault=str(error))
    return Practice(own.name or clinic, own.prices, root / own.logo if own.logo else None)


@lru_cache(maxsize=8)
def _clinics(root: Path, written: bytes) -> dict[str, ClinicParams]:
    """`written` is only the cache's key."""
    return Params.on_disk(root)[0].clinics
