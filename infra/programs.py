"""Finding the two programs that are not Python packages."""

import os
import shutil
from pathlib import Path

from ivfml.errors import UsageError

INSTALLED = Path(__file__).resolve().parents[1] / ".tools" / "programs" / "bin"
DEBIAN = Path("/usr/lib/postgresql")


def find(program: str) -> Path:
    debian = sorted(DEBIAN.glob("*/bin"), key=lambda folder: float(folder.parent.name), reverse=True)
    if found := shutil.which(program, path=os.pathsep.join(map(str, (INSTALLED, *debian, *os.get_exec_path())))):
        return Path(found)
    raise UsageError(f"The program '{program}' is not installed. Run infra/install-programs.")
