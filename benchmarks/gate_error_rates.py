"""How often the gate passes, replaces and suspends simulated models of known quality.

    python -m benchmarks.gate_error_rates [--runs 1000] [--seed 1] [--network]

Every figure comes from the product's own `assess`, `judge`, `judge_champion` and `succeed` under the default policy.
"""

import argparse
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
from scipy.special import expit, logit, ndtr

from ivfml.arrays import Floats, Integers
from ivfml.data.outcome import BIRTH
from ivfml.network.measures import Validation
from ivfml.promotion.gate import judge, judge_champion, judge_with_network
from ivfml.promotion.network_criteria import measures
from ivfml.promotion.policy import Policy
from ivfml.promotion.succession import Case, succeed
from ivfml.promotion.verdict import Judgement, Verdict
from ivfml.validation.assess import assess, compare
from ivfml.validation.predictions import Predictions

Random = np.random.Generator

SIZES = (150, 300, 600, 1000, 3000)
POLICY = Policy()
TRIES = 12

# Chosen to give a birth rate of 32%, an AUC of 0.68, and 0.62 by age alone.
AGE_SHARES = (0.42, 0.24, 0.20, 0.09, 0.05)
AGE_LOG_ODDS = np.array([-0.385, -0.735, -1.135, -1.685, -2.435])
OTHER_SD = 0.505
RETURNING = 0.25
"""The chance that a cycle is of the same patient as the one before."""
ALIKE = 0.15
"""The latent correlation of one patient's outcomes that no predictor explains."""


@dataclass(frozen=True)
class Cycles:
    patients: Integers
    band: Integers
    log_odds: Floats
    born: Integers
    control: Floats
    subgroups: dict[str, np.ndarray]

    def predicted(self, chance: Floats) -> Predictions:
        return Predictions(BIRTH, self.born, _levels(chance), self.patients, _levels(self.control), self.subgroups)


def _levels(chance: Floats) -> Floats:
    return np.column_stack([1 - chance, chance])


@cache
def _band_rates() -> Floats:
    nodes, weights = np.polynomial.hermite_e.hermegauss(30)
    return expit(AGE_LOG_ODDS[:, None] + OTHER_SD * nodes) @ weights / weights.sum()


def simulate(size: int, random: Random) -> Cycles:
    patients = np.cumsum(random.random(size) > RETURNING) % size

    def normal(shared: float) -> Floats:
        return np.sqrt(shared) * random.normal(size=size)[patients] + np.sqrt(1 - shared) * random.normal(size=size)

    band = random.choice(len(AGE_SHARES), size, p=AGE_SHARES)[patients]
    log_odds = AGE_LOG_ODDS[band] + OTHER_SD * normal(0.5)
    born = (ndtr(normal(ALIKE)) < expit(log_odds)).astype(np.int64)
    fresh, single = random.random((2, size)) < 0.6
    subgroups = {f"Age band {position + 1}": band == position for position in range(len(AGE_SHARES))}
    subgroups |= {"Fresh": fresh, "Frozen": ~fresh, "Single transfer": single, "Multiple transfer": ~single}
    return Cycles(patients, band, log_odds, born, _band_rates()[band], subgroups)


Forecaster = Callable[[Cycles, Random], Predictions]


def _scaled(factor: float) -> Forecaster:
    return lambda cycles, _: cycles.predicted(np.minimum(factor * expit(cycles.log_odds), 0.99))


def _noisy(sd: float, shift: float = 0) -> Forecaster:
    return lambda cycles, random: cycles.predicted(expit(random.normal(cycles.log_odds + shift, sd)))


def _equal_to_control(cycles: Cycles, random: Random) -> Predictions:
    return cycles.predicted(expit(0.465 * random.normal(cycles.log_odds, 0.715) - 0.392))


def _no_skill(cycles: Cycles, random: Random) -> Predictions:
    return cycles.predicted(expit(random.normal(-0.76, 0.2, len(cycles.born))))


def _nothing_to_learn(cycles: Cycles, random: Random) -> Predictions:
    # No predictor matters, so a timid model beats the age bands on log loss without knowing anything.
    unrelated = replace(cycles, born=(random.random(len(cycles.born)) < 0.32).astype(np.int64))
    return _no_skill(unrelated, random)


# The shifts keep the average right, so that observed/expected cannot give these models away.
MODELS: dict[str, Forecaster] = {
    "Good": _scaled(1),
    "40% too high": _scaled(1.4),
    "30% too low": _scaled(0.7),
    "Twice too extreme": lambda cycles, _: cycles.predicted(expit(2 * cycles.log_odds + 0.59)),
    "Overfitted": _noisy(0.7, -0.07),
    "No skill": _no_skill,
    "No skill, noisy control": _nothing_to_learn,
    "Calibrated, but only as good as the control": _equal_to_control,
}
RIVAL, WORSE = _noisy(0.2), _noisy(0.4)


def pass_rate(model: str, size: int, runs: int, random: Random) -> float:
    judgements = (
        judge(assess(MODELS[model](simulate(size, random), random), curves=False), POLICY) for _ in range(runs)
    )
    return sum(judgement.verdict is Verdict.PASS for judgement in judgements) / runs


OTHER_CLINICS, OWN_SIZES = (300, 600, 1000, 2000, 3000), (0, 150, 300, 1000)
NETWORKS = {
    **{f"{model}, everywhere": (model, model) for model in list(MODELS)[:6]},
    "Good elsewhere, no skill here": ("Good", "No skill, noisy control"),
    "Good elsewhere, 40% too high here": ("Good", "40% too high"),
}


def passes_with_network(elsewhere: str, here: str, random: Random) -> list[bool]:
    """At each of `OWN_SIZES`. It is judged alone on half of its cycles, and on all if that settles nothing."""
    others = []
    for size in OTHER_CLINICS:
        cycles = simulate(size, random)
        # The model was not fitted to this clinic, and its level is not the clinic's.
        predicted = MODELS[elsewhere](cycles, random)
        off = cycles.predicted(expit(logit(predicted.model[:, 1]) + random.normal(0, 0.2)))
        evidence = assess(replace(predicted, model=off.model), curves=False)
        evidence = evidence.model_copy(update={"against_control": compare(predicted, predicted.control)})
        others.append(Validation(question="", measures=measures(evidence, POLICY), groups={}))
    found = []
    for size in OWN_SIZES:
        verdict, whole = Verdict.INSUFFICIENT_EVIDENCE, None
        if size:
            own = MODELS[here](simulate(size, random), random)
            half = {name: getattr(own, name)[size // 2 :] for name in ("observed", "model", "patients", "control")}
            verdict = judge(assess(replace(own, subgroups={}, **half), curves=False), POLICY).verdict
            whole = assess(own, curves=False)
        if verdict is Verdict.INSUFFICIENT_EVIDENCE:
            verdict = judge_with_network(whole, others, BIRTH, POLICY).verdict
        found.append(verdict is Verdict.PASS)
    return found


def _as_champion(predictions: Predictions) -> Judgement:
    return judge_champion(assess(predictions, curves=False), POLICY)


def _unseats(challenger: Predictions, champion: Predictions, standing: Judgement, window_uses: int) -> bool:
    judgement = judge(assess(challenger, curves=False), POLICY, window_uses=window_uses)
    succession = succeed(Case(POLICY, judgement, standing, compare(challenger, champion.model), window_uses))
    return succession.promote or succession.suspend


def worse_on_one_window(size: int, random: Random) -> bool:
    cycles = simulate(size, random)
    champion = RIVAL(cycles, random)
    standing = _as_champion(champion)
    return any(_unseats(WORSE(cycles, random), champion, standing, uses) for uses in range(TRIES))


def _one_contest(size: int, random: Random, challenger: Forecaster, serving: Forecaster) -> bool:
    cycles = simulate(size, random)
    champion = serving(cycles, random)
    return _unseats(challenger(cycles, random), champion, _as_champion(champion), 0)


def worse_on_new_windows(size: int, random: Random) -> bool:
    return any(_one_contest(size, random, WORSE, RIVAL) for _ in range(TRIES))


def better_challenger(size: int, random: Random) -> bool:
    return _one_contest(size, random, RIVAL, MODELS["Overfitted"])


def suspended(factor: float, looks: int, size: int, random: Random) -> bool:
    """Whether any of some looks, each at new cycles, suspends a champion whose chances are `factor` times the truth.

    The challenger shares its fault, as one trained before a change at the clinic would.
    """

    def look() -> bool:
        evidence = assess(_scaled(factor)(simulate(size, random), random), curves=False)
        return succeed(Case(POLICY, judge(evidence, POLICY), judge_champion(evidence, POLICY))).suspend

    return any(look() for _ in range(looks))


CONTESTS: dict[str, Callable[[int, Random], bool]] = {
    "Twelve worse challengers, one window": worse_on_one_window,
    "Twelve worse challengers, a new window each": worse_on_new_windows,
    "One equal challenger": lambda size, random: _one_contest(size, random, RIVAL, RIVAL),
    "One good challenger, overfitted champion": better_challenger,
    "Twelve looks at a right champion": lambda size, random: suspended(1, TRIES, size, random),
    "Twelve looks at a champion 10% too high": lambda size, random: suspended(1.1, TRIES, size, random),
    "One look at a champion twice too high": lambda size, random: suspended(2, 1, size, random),
}


def _print_table(heading: str, sizes: Sequence[int], rows: Iterable[tuple[str, Iterable[float]]]) -> None:
    print(f"\n| {heading} | " + " | ".join(f"{size:,}" for size in sizes) + " |")
    print("|---|" + "--:|" * len(sizes))
    for label, shares in rows:
        print(f"| {label} | " + " | ".join(f"{share:.1%}" for share in shares) + " |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--runs", type=int, default=1000, help="for each pass rate; contests get a fifth as many")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--network", action="store_true", help="the gate with five other clinics' validations instead")
    options = parser.parse_args()
    random = np.random.default_rng(options.seed)
    if options.network:
        rates = (
            (label, np.mean([passes_with_network(*models, random) for _ in range(options.runs)], axis=0))
            for label, models in NETWORKS.items()
        )
        _print_table(f"Passed, of {options.runs:,} runs, by the clinic's own cycles", OWN_SIZES, rates)
        return

    truth = assess(MODELS["Good"](simulate(500_000, random), random), curves=False).metrics()
    print(
        f"Simulated cycles: birth rate {truth['events'] / truth['n']:.1%}, AUC {truth['auc']:.3f}, "
        f"age alone {truth['control_auc']:.3f}, {truth['n'] / truth['patients']:.2f} cycles a patient."
    )
    _print_table(
        f"Passed, of {options.runs:,} runs",
        SIZES,
        ((model, [pass_rate(model, size, options.runs, random) for size in SIZES]) for model in MODELS),
    )
    runs, sizes = max(options.runs // 5, 1), (300, 1000)
    _print_table(
        f"Champion displaced or suspended, of {runs:,} runs",
        sizes,
        (
            (label, [sum(contest(size, random) for _ in range(runs)) / runs for size in sizes])
            for label, contest in CONTESTS.items()
        ),
    )


if __name__ == "__main__":
    main()
