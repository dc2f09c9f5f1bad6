"""As `served.py`, for every clinic in a folder, each borrowing the others' rows. It runs on the release that lent rows.

Usage: python lent.py FOLDER FAMILY...
"""

import sys
from pathlib import Path

import pandas as pd
from served import export_in, told
from threadpoolctl import threadpool_limits

from ivfml.errors import IvfmlError
from ivfml.models.options import Options
from ivfml.promotion.policy import policy_for
from ivfml.training.job import Job, train


def main(folder, families):
    exports, found = {path.stem: export_in(path) for path in sorted(folder.glob("*.own"))}, []
    for clinic, export in exports.items():
        others = sorted(exports.keys() - {clinic}, key=lambda name: -len(exports[name].cycles))
        lent = {name: exports[name] for name in others[: Options().borrowing.clinics]}
        for family in families:
            try:
                trained = train(
                    Job(clinic, family, export, Options(), policy_for(family), network=lent, for_readers=False)
                )
            except IvfmlError:
                continue
            if trained.report.succession.promote:
                found.append(told(trained.model, export_in(folder / f"{clinic}.asked")).assign(clinic=clinic))
    pd.concat(found).to_parquet(folder / "told")


if __name__ == "__main__":
    import lightgbm  # noqa: F401
    import scipy.optimize  # noqa: F401

    with threadpool_limits(1):
        main(Path(sys.argv[1]), sys.argv[2:])
