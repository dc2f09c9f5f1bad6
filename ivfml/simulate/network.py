"""Networks of simulated clinics."""

from collections.abc import Sequence
from datetime import date

import numpy as np

from ivfml.simulate.clinic import Clinic, History, simulate

DEMO_AS_OF = date(2026, 6, 30)
_OPENED = date(2020, 7, 1)
DEMO = (
    Clinic("northgate", 6000, _OPENED, DEMO_AS_OF, dirty=0.001),
    Clinic("riverside", 2000, _OPENED, DEMO_AS_OF, mean_age=36, effect=0.15, double_transfers=-0.5, dirty=0.002),
    Clinic("hillcrest", 400, _OPENED, DEMO_AS_OF, mean_age=33.5, effect=-0.2, double_transfers=0.4, dirty=0.004),
)


def demo_network(seed: int = 0) -> dict[str, History]:
    return _simulate_all(DEMO, np.random.default_rng(seed))


def random_network(patients: Sequence[int], seed: int = 0, *, unlike: bool = False) -> dict[str, History]:
    """Clinics of the given sizes that differ in case mix, laboratory and habits. `unlike` ones differ in slopes too."""
    random = np.random.default_rng(seed)
    clinics = [
        Clinic(
            f"clinic{number}",
            size,
            mean_age=random.normal(34.5, 1.2),
            donor_share=random.uniform(0.01, 0.06),
            effect=random.normal(0, 0.25),
            double_transfers=random.normal(0, 0.5),
            slopes=tuple(random.lognormal(0, 0.25, 3)) if unlike else (1, 1, 1),
        )
        for number, size in enumerate(patients, 1)
    ]
    return _simulate_all(clinics, random)


def _simulate_all(clinics: Sequence[Clinic], random: np.random.Generator) -> dict[str, History]:
    return {clinic.name: simulate(clinic, int(random.integers(2**32))) for clinic in clinics}
