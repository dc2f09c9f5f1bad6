"""The file that one workspace sends to another. docs/reference/summary.md describes it."""

import json
import re
from datetime import date
from pathlib import Path
from typing import Self

from pydantic import AwareDatetime, Field, ValidationError

from ivfml.errors import UsageError
from ivfml.frozen import Frozen
from ivfml.monitoring.performance.yearly import YearlyTotals
from ivfml.network.summary import Findings, Summary
from ivfml.workspace.snapshot import digest

FORMAT, FORMAT_VERSION = "ivfml summary", 1
_MOST_BYTES = 50 * 2**20
_ABOUT = (
    "Statistics of each clinic as a whole, for other clinics' models. It holds no patient's row, id or date.",
    "`summary` has each stage's regression coefficients, their precision and the averages of their inputs. Random "
    "noise is added to all of them, and a coefficient that rests on few patients is left out.",
    "`findings` has the usual range of each input, and how well the other clinics' model did here, also with noise.",
    "`totals` has cycles and outcomes by twelve months. Counts are rounded to five, and those under 8 are left out.",
)
_LIST_OF_NUMBERS = re.compile(r"\[[-+\d.e,\s]+\]")


class SentClinic(Frozen):
    formerly: tuple[str, ...] = ()
    withdrawals: int = Field(ge=0)
    """How often it has erased patients or retracted an export. A rise withdraws its earlier summaries."""
    summary: Summary
    findings: Findings
    totals: dict[str, YearlyTotals]
    """By outcome."""

    @property
    def as_of(self) -> date:
        return self.summary.as_of


class SummaryFile(Frozen):
    written: AwareDatetime
    not_sharing: tuple[str, ...]
    """The workspace's clinics that have opted out, retired or retracted their only export."""
    clinics: dict[str, SentClinic]

    def text(self) -> str:
        content = self.model_dump(mode="json")
        whole = {"format": FORMAT, "format_version": FORMAT_VERSION, "about": _ABOUT, "checksum": digest(content)}
        return _LIST_OF_NUMBERS.sub(lambda row: "".join(row[0].split()), json.dumps(whole | content, indent=1)) + "\n"

    @classmethod
    def read(cls, path: Path) -> Self:
        """Raises `UsageError` with the reason and the remedy."""
        again = "Ask for it to be written again with `ivfml summary write`, and sent as it is."
        try:
            if path.stat().st_size > _MOST_BYTES:
                raise UsageError(f"{path.name} is over {_MOST_BYTES >> 20} MB, so it is not a summary.")
            content = json.loads(path.read_bytes())
        except OSError as error:
            raise UsageError(f"Cannot read {path}: {error.strerror}.") from None
        except (ValueError, RecursionError):
            raise UsageError(f"{path.name} is not a summary, or is damaged: it is not whole JSON. {again}") from None
        if not isinstance(content, dict) or content.pop("format", None) != FORMAT:
            raise UsageError(f"{path.name} is not a summary. `ivfml summary write` makes one.")
        if (version := content.pop("format_version", None)) != FORMAT_VERSION:
            raise UsageError(f"{path.name} has format {version}, and this ivfml reads {FORMAT_VERSION}. Upgrade ivfml.")
        checksum, _ = content.pop("checksum", None), content.pop("about", None)
        try:
            found = cls.model_validate(content)
        except ValidationError as error:
            where = ".".join(map(str, error.errors()[0]["loc"]))
            raise UsageError(f"{path.name} is damaged at {where}. {again}") from None
        if digest(found.model_dump(mode="json")) != checksum:
            raise UsageError(f"{path.name} has been changed or damaged since it was written. {again}")
        return found
