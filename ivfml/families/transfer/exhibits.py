"""For the dossier: the transfers behind the printable table, and the check of twins on the validation period."""

import numpy as np

from ivfml.exhibits import Cell, Exhibit, Table
from ivfml.families.family import Fitted
from ivfml.families.transfer.estimates import estimates, paper_chances
from ivfml.families.transfer.fit import CYCLE_TYPES, tally_of, transfers_in
from ivfml.families.transfer.options import TransferOptions
from ivfml.families.transfer.printable import transfer_counts
from ivfml.models.predictors.transfer_rates import TransferRates
from ivfml.stats.universal_factors import Tally


def exhibits(fitted: Fitted) -> list[Exhibit]:
    tally = tally_of(fitted.training)
    sources = [
        [name, candidate.note] for name, candidate in fitted.candidates.items() if isinstance(candidate, TransferRates)
    ]
    return [
        *transfer_counts(tally, fitted.training.options.of(TransferOptions)),
        _twin_check(fitted, tally),
        *estimates(fitted.training, "live_births"),
        Table(name="uni-used", title="The UNI that each candidate uses", columns=["Candidate", "UNI"], rows=sources),
    ]


def _twin_check(fitted: Fitted, tally: Tally) -> Table:
    later = transfers_in(fitted.validation, tally.ages).tally()
    expected = {}
    for label, independent in (("Paper's method", False), ("Independent embryos", True)):
        chances = np.zeros_like(later.levels)
        for among in CYCLE_TYPES.values():
            chances[among[:, 0]] = paper_chances(tally, among, later.embryos, independent=independent)[among[:, 0]]
        expected[label] = np.nansum(later.transfers[..., None] * chances, axis=(0, 1))
    several = fitted.validation["embryos_transferred"].to_numpy() > 1
    observed, rows = later.levels.sum(axis=(0, 1)), list[list[Cell]]()
    for label, numbers, among in (("One", slice(1), ~several), ("Several", slice(1, None), several)):
        for outcome, levels in (("Singleton", slice(1, 2)), ("Twins or more", slice(2, None))):
            counts = [int(among.sum()), int(observed[numbers, levels].sum())]
            models = [fitted.predictions.model[among, levels], *(each[numbers, levels] for each in expected.values())]
            rows.append([label, outcome, *counts, *(float(each.sum()) for each in models)])
    return Table(
        name="twin-check",
        title="Singletons and twins in the validation period, observed and expected",
        note="The paper's method is shown here as published, without identical twins. Independent embryos is UNI = 1.",
        columns=["Embryos", "Outcome", "Transfers", "Observed", "This model", *expected],
        rows=rows,
        counts=["Transfers", "Observed"],
    )
