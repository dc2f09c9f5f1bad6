"""From a linked export to each cycle's part in each measure, and from those to monthly totals."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from ivfml.arrays import Floats, Integers, Mask
from ivfml.data.export import Export
from ivfml.data.linkage import transfer_dates
from ivfml.data.maturity import maturity
from ivfml.data.multiples import only_yes_or_no
from ivfml.data.signs import stages_of
from ivfml.monitoring.performance.findings import MixTally, MonthlyTally, Tallies

_REFERENCE_AGE = 40
_BLASTOCYST_DAY = 5
_AGE_BANDS = (30, 33, 35, 37, 39, 41, 43)
_SCAN_WAIT = pd.DateOffset(weeks=5)
_SURELY_AN_ECTOPIC = 300
"""Of so many clinical pregnancies, some are ectopic."""


@dataclass(frozen=True)
class Counted:
    """The cycles that count towards a measure, by position in the export, each with its events out of its trials."""

    rows: Integers
    months: Integers
    events: Floats
    trials: Floats
    months_each: int = 1

    def monthly(self, values: Floats | None = None) -> Floats:
        return np.bincount(self.months - self.months.min(), values).astype(float)

    def tally(self) -> MonthlyTally:
        rate = self.events.sum() / self.trials.sum()
        # A mean count has one trial a cycle, and its variance is stored whole.
        binomial = rate * (1 - rate) if (self.events <= self.trials).all() else 1.0
        spread = ((self.events - rate * self.trials) ** 2).sum() / self.trials.sum()
        cycles, trials, events = (
            self.monthly(each).round().astype(int).tolist() for each in (None, self.trials, self.events)
        )
        dispersion = max(float(spread / binomial), 1.0) if binomial else 1.0
        return MonthlyTally(
            first=int(self.months.min()),
            cycles=cycles,
            trials=trials,
            events=events,
            dispersion=dispersion,
            months_each=self.months_each,
        )

    def by_kind(self, kind: Integers, kinds: int) -> MixTally:
        tally, own = self.tally(), kind[self.rows]
        mix = np.bincount((self.months - tally.first) * kinds + own, minlength=len(tally.cycles) * kinds)
        events = np.bincount(own, self.events, kinds).astype(int)
        return MixTally(**dict(tally), mix=mix.reshape(-1, kinds).tolist(), events_by_kind=events.tolist())


class MeasuredCycles:
    """An export as the measures need it. An outcome is blank until it is known for every cycle of its date."""

    def __init__(self, export: Export) -> None:
        self.export, self.table = export, export.cycles
        self.fresh = self.table["cycle_type"] == "fresh"
        self.transferred = self.table["embryos_transferred"] > 0
        # A cycle that is known only by its year is dated 1 July.
        self.years_only = bool(
            ((self.table["cycle_date"].dt.month == 7) & (self.table["cycle_date"].dt.day == 1)).all()
        )
        self.donor = self.table["donor_eggs"] == 1
        self.retrieval = self.fresh & (self.table["frozen_eggs"] != 1)
        self.egg_age = self.table["oocyte_age"].fillna(self.table["age"])
        stages = stages_of(export, self.table[self.transferred]) if self.transferred.any() else []
        self.born, self.heartbeat = (pd.Series(np.nan, index=self.table.index) for _ in range(2))
        if stages:
            mature = transfer_dates(self.table) <= stages[0].until
            self.born = self.table["live_births"].clip(upper=1).where(self.transferred & mature)
        if len(stages) > 1 and not export.columns.keys().isdisjoint(("heartbeats", "pregnancy")):
            self.heartbeat[self.transferred] = stages[1].seen

    def __getitem__(self, name: str) -> pd.Series:
        """Blank where the export has it only in bands, whose middles would make false rates."""
        return self.table[name] * np.nan if name in self.export.bands else self.table[name]

    def count(self, events: pd.Series, trials: pd.Series | float, among: pd.Series, *, lab: bool = False) -> Counted:
        """The laboratory's measures are dated by the start of the cycle, and the others by the transfer."""
        happened, tried = np.asarray(events, dtype=float), np.broadcast_to(np.asarray(trials, dtype=float), len(events))
        rows = np.flatnonzero(among.to_numpy() & ~np.isnan(happened) & (tried > 0))
        return Counted(rows, self._months[lab][rows], happened[rows], tried[rows], 12 if self.years_only else 1)

    def share(self, part: str, whole: str, among: pd.Series, *, lab: bool = True) -> Counted:
        return self.count(self[part].clip(upper=self[whole]), self[whole], among, lab=lab)

    @cached_property
    def _months(self) -> dict[bool, Integers]:
        if self.years_only:
            return dict.fromkeys((True, False), 12 * self.table["cycle_date"].dt.year.to_numpy(dtype=np.int64))
        dates = {True: self.table["cycle_date"], False: transfer_dates(self.table)}
        return {lab: (12 * each.dt.year + each.dt.month - 1).to_numpy(dtype=np.int64) for lab, each in dates.items()}

    @cached_property
    def inseminated(self) -> pd.Series:
        """Retrievals whose eggs were all used: one that froze some does not say how many met sperm."""
        return self.retrieval & ~(self.table["eggs_frozen"] > 0)

    @cached_property
    def cultured(self) -> pd.Series:
        """Fresh cycles that were not ended by a transfer or by freezing before the blastocyst stage."""
        day, used = self.table["embryo_day"], self.transferred | (self.table["embryos_frozen"] > 0)
        early = (day < _BLASTOCYST_DAY) | (day.isna() & used & (self.table["blastocysts"] == 0))
        return self.fresh & ~early

    @cached_property
    def hearts(self) -> pd.Series:
        """How many heartbeats. Blank where the export does not count them, or says only yes or no."""
        counted = self["heartbeats"].where(self.heartbeat == 1)
        return counted.mask((self.heartbeat == 0) & counted.notna().any(), 0).mask(self._uncounted_hearts)

    @cached_property
    def _uncounted_hearts(self) -> Mask:
        return only_yes_or_no(self.table, "heartbeats")

    @cached_property
    def clinical(self) -> pd.Series:
        """A sac or an ectopic pregnancy, with or without a heartbeat. Blank outside the period that records them."""
        pregnancy, dates = self.table["pregnancy"], transfer_dates(self.table)
        recorded = dates[pregnancy.notna()]
        seen = self.heartbeat.mask(pregnancy.isin(("ectopic", "intrauterine")), 1)
        return seen.where(self.heartbeat.notna() & dates.between(recorded.min(), recorded.max()))

    def tallies(self) -> Tallies:
        indicators = {name: each.tally() for name, each in self._indicators().items() if len(each.rows)}
        outcomes = {
            name: each.by_kind(kind, kinds) for name, (each, kind, kinds) in self._outcomes().items() if len(each.rows)
        }
        return Tallies(indicators=indicators, outcomes=outcomes)

    def _indicators(self) -> dict[str, Counted]:
        """In the reference population: women under 40 with their own fresh eggs and no genetic testing."""
        table = self.table
        young = (self.egg_age < _REFERENCE_AGE) & ~self.donor
        reference = young & (table["frozen_eggs"] != 1) & (table["pgt"] != 1)
        fresh, used = reference & self.fresh, reference & self.inseminated
        icsi, ivf = table["icsi"] == 1, table["icsi"] == 0
        eggs, embryos = self["oocytes"], self["embryos_transferred"]
        blastocyst, cleavage = table["embryo_day"] >= _BLASTOCYST_DAY, table["embryo_day"] < _BLASTOCYST_DAY
        hearts = self.hearts
        # A failure needs no count, so leaving out the pregnancies that lack one would understate implantation.
        at_least = np.fmax(self.heartbeat, table["live_births"]).where(self.heartbeat.notna() & hearts.notna().any())
        implanted = hearts.fillna(at_least).clip(upper=embryos).mask(self._uncounted_hearts)
        return {
            "eggs": self.count(eggs, 1, fresh, lab=True),
            "no_eggs": self.count(1 - eggs.clip(upper=1), 1, fresh, lab=True),
            "mature_eggs": self.share("mature_oocytes", "oocytes", fresh & icsi),
            "egg_survival": self.share("eggs_survived", "eggs_thawed", self.fresh),
            "icsi_fertilization": self.share("fertilized", "mature_oocytes", used & icsi),
            "ivf_fertilization": self.share("fertilized", "oocytes", used & ivf),
            "fertilization": self.share("fertilized", "oocytes", used),
            "failed_fertilization": self.count(1 - self["fertilized"].clip(upper=1), eggs > 0, used & ivf, lab=True),
            "day_3": self.share("eight_cell_embryos", "fertilized", fresh & ~(table["embryo_day"] < 3)),
            "blastocysts": self.share("blastocysts", "fertilized", fresh & self.cultured),
            "euploid": self.share("embryos_euploid", "embryos_tested", young & self.fresh),
            "blastocyst_survival": self.share("embryos_survived", "embryos_thawed", reference & ~cleavage, lab=False),
            "cleavage_implantation": self.count(implanted, embryos, fresh & cleavage),
            "blastocyst_implantation": self.count(implanted, embryos, fresh & blastocyst),
            "clinical_pregnancy": self.count(self.clinical, 1, reference),
            "heartbeat": self.count(self.heartbeat, 1, reference),
            "multiple_pregnancy": self.count(hearts > 1, hearts > 0, reference),
            "loss": self.count(1 - self.born, 1, reference & (self.heartbeat == 1)),
        }

    def _outcomes(self) -> dict[str, tuple[Counted, Integers, int]]:
        """Each with every cycle's kind of patient and the number of kinds. A clinic chooses nothing in a kind."""
        table, ages = self.table, len(_AGE_BANDS) + 2
        age = np.where(self.donor, ages - 1, np.searchsorted(_AGE_BANDS, self.egg_age, side="right"))
        has_child = (table["previous_births"] > 0).to_numpy()
        dates, pregnancy = transfer_dates(table), table["pregnancy"]
        scans = maturity(
            self.export,
            dates[self.transferred],
            pregnancy[self.transferred].isna().to_numpy(),
            _SCAN_WAIT,
            ["pregnancy"],
        )
        clinical = pregnancy.isin(("ectopic", "intrauterine")) & self.transferred & (dates <= scans.until)
        # A column that was made from a yes or no has no ectopic pregnancy.
        clinical &= (pregnancy == "ectopic").any() or clinical.sum() < _SURELY_AN_ECTOPIC
        counted = (self.born == 1) & ~only_yes_or_no(table, "live_births")
        tubal = (table["diagnosis"] == "tubal").to_numpy(dtype=np.int64)
        return {
            "births": (self.count(self.born, 1, self.transferred), age + ages * has_child, 2 * ages),
            "multiples": (self.count(table["live_births"] > 1, 1, counted), age, ages),
            "ectopics": (self.count(pregnancy == "ectopic", 1, clinical), tubal, 2),
        }
