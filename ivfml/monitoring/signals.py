"""A change at one stage of treatment, as it is stored and told. Reading it needs no numerical library."""

from datetime import date
from enum import StrEnum

from ivfml.frozen import Frozen
from ivfml.promotion.alerts import GROUPS, Alert, AlertCode


class ChartedStage(StrEnum):
    """The stages of treatment that are watched, in order."""

    EGGS = "eggs"
    FERTILIZATION = "fertilization"
    BLASTOCYSTS = "blastocysts"
    EMBRYOS = "embryos"
    EUPLOIDY = "euploidy"
    IMPLANTATION = "implantation"
    LOSS = "loss"

    @property
    def measure(self) -> str:
        return _WORDS[self][0]

    @property
    def is_count(self) -> bool:
        return self in (ChartedStage.EGGS, ChartedStage.EMBRYOS)

    @property
    def is_of_a_transfer(self) -> bool:
        return self in (ChartedStage.IMPLANTATION, ChartedStage.LOSS)

    def shown(self, rate: float) -> str:
        return f"{rate:.1f}" if self.is_count else f"{rate:.0%}"


_WORDS = {
    ChartedStage.EGGS: ("eggs per retrieval", "stimulation, triggering and egg collection"),
    ChartedStage.FERTILIZATION: ("eggs that fertilize", "sperm preparation, insemination and ICSI"),
    ChartedStage.BLASTOCYSTS: ("fertilized eggs that become blastocysts", "culture media, incubators and air quality"),
    ChartedStage.EMBRYOS: ("usable embryos per retrieval", "fertilization, culture, and which embryos are kept"),
    ChartedStage.EUPLOIDY: ("tested embryos that are euploid", "biopsy, and the testing laboratory's methods"),
    ChartedStage.IMPLANTATION: (
        "transfers that lead to a heartbeat",
        "embryo culture and handling, transfer technique and luteal support",
    ),
    ChartedStage.LOSS: ("pregnancies lost after a heartbeat", "early pregnancy care, and how births are followed up"),
}
_ONLY_FOR = {
    "fresh": "stimulation, triggering and luteal support for fresh transfers",
    "thawed": "freezing, storage and thawing, and how the endometrium is prepared",
    "younger": "the treatment of younger patients and donors",
    "older": "the treatment and selection of older patients",
}


class Signal(Frozen):
    """A change at one stage that still holds."""

    stage: ChartedStage
    since: date
    before: float
    """What today's patients would have had before the change."""
    now: float
    group: str = ""
    """One of `GROUPS`. Empty for everyone."""
    low: float | None = None
    high: float | None = None
    """The 95% interval of `now`, given `before`."""
    gradual: bool = False
    sure: bool = True
    """False while chance may still explain it."""

    @property
    def worse(self) -> bool:
        return (self.now > self.before) == (self.stage is ChartedStage.LOSS)

    @property
    def finding(self) -> str:
        shown, way = self.stage.shown, "risen" if self.now > self.before else "fallen"
        way = "probably " * (not self.sure) + "gradually " * self.gradual + way
        among = f"with {GROUPS[self.group]}, " if self.group else ""
        ends = (
            "" if self.low is None or self.high is None else f" (95% interval {shown(self.low)} to {shown(self.high)})"
        )
        return (
            f"{among}{self.stage.measure} have {way} from {shown(self.before)} to "
            f"{shown(self.now)}{ends} since {self.since:%B %Y}"
        )

    @property
    def question(self) -> str:
        when = "has changed since" if self.gradual else "changed around"
        return f"Ask the clinic what {when} {self.since:%B %Y} in {_ONLY_FOR.get(self.group, _WORDS[self.stage][1])}."

    @property
    def alert(self) -> Alert:
        way = "probably " * (not self.sure) + ("fallen" if self.worse else "risen")
        lead = f"The clinic's results have {way} at the stage of {self.stage}, for like patients"
        doubt = " Chance may still explain it." * (not self.sure)
        return Alert(
            code=AlertCode.STAGE_CHANGED,
            subject=self.stage,
            group=self.group,
            text=f"{lead}: {self.finding}.{doubt} {self.question}",
            since=self.since,
            ratio=self.now / self.before,
        )
