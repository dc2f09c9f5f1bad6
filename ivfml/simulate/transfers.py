"""One transfer, by the embryo-uterus mechanism, and the pregnancy that may follow.

The uterus is receptive with probability u. If it is, embryo j gives a baby with probability e_j, independently of
the others, and that baby is a pair of identical twins with probability `SPLITTING`.
"""

from itertools import product

import numpy as np

from ivfml.arrays import Floats, Integers
from ivfml.data.schema import DIAGNOSES, GRADES, PREGNANCIES
from ivfml.simulate.design import Arrays, Clinic, day_number, draw
from ivfml.stats.chances import expit

MOST_EMBRYOS = 3
SPLITTING = 0.013
# Poor, fair and good blastocysts, three spellings of each, and how common expansions 1 to 6 are.
_LETTERS = ("BC", "CB", "CC", "BB", "BB", "BB", "AB", "BA", "AA")
_EXPANSION_SHARES = (0.0, 0.03, 0.17, 0.45, 0.27, 0.08)
GRADE_NAMES = ("poor", "fair", "good", "3BC", "4BB", "4AA", *map("".join, product("123456", _LETTERS)))
NONE, BIOCHEMICAL, ECTOPIC, INTRAUTERINE = range(len(PREGNANCIES))

# By type of pregnancy: mean and SD of log hCG on day 14, then of its log rise to day 21.
_HCG = np.array([(0, 0, 0, 0), (4.8, 0.9, -0.4, 1.0), (5.15, 0.75, 2.1, 0.95), (6.55, 0.62, 2.87, 0.33)])


def transfer(cycles: Arrays, clinic: Clinic, random: np.random.Generator, *, frozen: bool) -> Arrays:
    count = len(cycles["age"])
    # A stream of its own, so that a seed's other columns do not depend on thawing or expansion.
    aside = random.spawn(1)[0]
    chosen = _choose_number(cycles, clinic, random, frozen=frozen)
    embryos = aside.binomial(chosen, clinic.thaw_survival) if frozen else chosen
    transferred = embryos > 0
    present = np.arange(MOST_EMBRYOS) < embryos[:, None]
    # The best embryos go first, so a large cohort gives better ones and a frozen transfer slightly worse.
    looks = cycles["_quality"] + 0.35 * np.log1p(cycles["_embryos_left"]) - (0.7 if frozen else 0.5)
    grades = np.digitize(looks[:, None] + random.normal(0, 0.8, present.shape), (-0.7, 0.3))
    endometrium = random.normal(9.9, 1.9, count).clip(4.5, 18).round(1)

    blastocyst = (cycles["_day"] >= 5)[:, None]
    named, merit = grades + 3 * blastocyst, 0.6 * (grades - 1.3)
    if clinic.expansion_effects:
        expansion = aside.choice(len(_EXPANSION_SHARES), present.shape, p=_EXPANSION_SHARES)
        letters = 3 * grades + aside.integers(0, 3, present.shape)
        named = np.where(blastocyst, 6 + len(_LETTERS) * expansion + letters, named)
        merit = merit + blastocyst * np.take(clinic.expansion_effects, expansion)

    receptive, viable = chances(cycles, clinic, merit, endometrium, frozen=frozen)
    receptive, viable = receptive * transferred, viable * present
    splitting = 0.0 if clinic.uni else SPLITTING
    implanted = (draw(viable, random) & draw(receptive, random)[:, None]).sum(axis=1)
    babies = implanted + random.binomial(implanted, splitting)
    loss = clinic.shift("loss", cycles, frozen=frozen)
    lost = draw(loss, aside)

    return {
        "embryos_transferred": embryos,
        "embryos_thawed": np.where(frozen, chosen, np.nan),
        "embryos_survived": np.where(frozen, embryos, np.nan),
        "euploid_transferred": np.where(transferred & clinic.aneuploidy, cycles["pgt"], np.nan),
        "endometrium_mm": np.where(transferred, endometrium, np.nan),
        "embryo_day": np.where(transferred, cycles["_day"], np.nan),
        "transfer_date": cycles["cycle_date"] + 14 + cycles["_day"],
        **{GRADES[position]: np.where(present, named, -1)[:, position] for position in range(MOST_EMBRYOS)},
        "live_births": babies * ~lost,
        **_early_pregnancy(cycles, embryos, babies, random),
        "_embryos_used": chosen,
        "_grades": named,
        "_merit": merit,
        "_receptive": receptive,
        "_babies": _babies(receptive * (1 - loss), viable, splitting),
    }


def _choose_number(cycles: Arrays, clinic: Clinic, random: np.random.Generator, *, frozen: bool) -> Integers:
    """Draw the number of embryos. Poorer prognoses get more, partly on grounds that the export does not show."""
    poor = (
        0.12 * (cycles["oocyte_age"] - 35)
        + 0.3 * cycles["previous_failed_transfers"]
        - 0.7 * cycles["_quality"]
        - 1.0 * (cycles["_day"] >= 5)
        + clinic.double_transfers
        + clinic.shift("double_transfers", cycles, frozen=frozen)
    )
    second = draw(expit(poor), random) & ~cycles["pgt"]
    wanted = 1 + second + (second & draw(expit(poor - 3.2), random))
    postponed = cycles["_freeze_all"] & (not frozen)
    return np.where(postponed, 0, np.minimum(wanted, cycles["_embryos_left"]))


def chances(
    cycles: Arrays, clinic: Clinic, merit: Floats, endometrium: Floats, *, frozen: bool
) -> tuple[Floats, Floats]:
    """u for each cycle, and e for each place in it. `merit` is what each embryo's grade adds to its log-odds."""
    count = len(endometrium)
    if not clinic.signal:
        return np.full(count, 0.3), np.tile([1.0, 0.2, 0.2], (count, 1))
    egg_age = np.where(cycles["pgt"] & clinic.aneuploidy, 30, cycles["oocyte_age"])
    embryo = (
        clinic.effect_on(cycles["cycle_date"])
        + clinic.shift("viability", cycles, frozen=frozen)
        - 0.7
        + 0.85 * clinic.slopes[1] * (cycles["_day"] >= 5)
        - 0.1 * frozen
        - 0.03 * (egg_age - 30)
        - 0.2 * clinic.slopes[0] * (egg_age - 35).clip(0)
    )
    if clinic.uni:
        receptive, viable = np.full(count, clinic.uni), np.tile(expit(embryo)[:, None], MOST_EMBRYOS)
    else:
        embryo += 0.6 * cycles["_quality"] + 0.45 * cycles["pgt"] - 0.3 * cycles["frozen_eggs"]
        viable = expit(embryo[:, None] + clinic.slopes[1] * merit)
        receptive = expit(
            1.0
            + cycles["_uterus_effect"]
            + 0.3 * clinic.slopes[2] * (endometrium - 9).clip(None, 1)
            - 0.06 * clinic.slopes[2] * (cycles["_bmi"] - 25).clip(0)
            - 0.07 * clinic.slopes[2] * (cycles["infertility_years"] - 3)
            + 0.35 * (cycles["previous_births"] > 0)
            - 0.35 * (cycles["diagnosis"] == DIAGNOSES.index("tubal"))
            - 0.7 * (cycles["diagnosis"] == DIAGNOSES.index("uterine"))
        )
    if clinic.collapse:
        viable = viable * np.where(cycles["cycle_date"] >= day_number(clinic.collapse), 0.5, 1)[:, None]
    return receptive, viable


def _babies(receptive: Floats, viable: Floats, splitting: float) -> Floats:
    """The chances of 0, 1, 2 and more babies."""
    none, one, two = np.ones_like(receptive), np.zeros_like(receptive), np.zeros_like(receptive)
    for chance in viable.T:
        lost, single, split = 1 - chance, chance * (1 - splitting), chance * splitting
        none, one, two = none * lost, one * lost + none * single, two * lost + one * single + none * split
    babies: Floats = receptive[:, None] * np.column_stack([none, one, two, (1 - none - one - two).clip(0)])
    babies[:, 0] += 1 - receptive
    return babies


def _early_pregnancy(cycles: Arrays, embryos: Integers, babies: Integers, random: np.random.Generator) -> Arrays:
    count = len(babies)
    born = babies > 0
    ectopic = 0.012 * np.sqrt(embryos) * np.where(cycles["diagnosis"] == DIAGNOSES.index("tubal"), 2.2, 1)
    miscarriage = 0.085 + 0.003 * (cycles["oocyte_age"] - 34)
    luck = np.where(embryos > 0, random.random(count), 1)
    pregnancy = np.select(
        [born, luck < ectopic, luck < ectopic + 0.07, luck < ectopic + 0.07 + miscarriage],
        [INTRAUTERINE, ECTOPIC, BIOCHEMICAL, INTRAUTERINE],
        NONE,
    )
    failing = (pregnancy == INTRAUTERINE) & ~born
    vanished = born & (babies < embryos) & (random.random(count) < 0.06)
    heartbeats = babies + vanished + (failing & (random.random(count) < 0.45))

    level, level_sd, rise, rise_sd = _HCG[pregnancy].T
    first = random.normal(level - 0.4 * failing + 0.7 * np.log(heartbeats.clip(1)), level_sd)
    weekly = random.normal(rise - 0.2 * failing, rise_sd)
    # A few samples are taken a day or two late.
    late = np.where(random.random((2, count)) < 0.015, random.integers(1, 3, (2, count)), 0)
    tested, positive = embryos > 0, pregnancy != NONE
    return {
        "pregnancy": pregnancy,
        "heartbeats": heartbeats,
        "hcg14": np.where(tested, np.exp(first + weekly * late[0] / 7).round(1), np.nan),
        "hcg21": np.where(positive, np.exp(first + weekly * (1 + late[1] / 7)).round(1), np.nan),
        "hcg14_day": np.where(tested & (late[0] > 0), 14 + late[0], np.nan),
        "hcg21_day": np.where(positive & (late[1] > 0), 21 + late[1], np.nan),
    }
