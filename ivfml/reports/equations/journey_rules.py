"""In words and formulas, how the journey's scores become an answer."""

from collections.abc import Iterator

from ivfml.exhibits import Text
from ivfml.journey.chain import MOST_TRANSFERS
from ivfml.journey.distributions import MOST_EGGS, MOST_USABLE
from ivfml.journey.facts import MOST_EMBRYOS
from ivfml.journey.predictor import JourneyAnswer
from ivfml.journey.questions import Question
from ivfml.reports.cells import exact
from ivfml.reports.equations.notation import NOTATION

_SCORES = Text(
    name="rule-scores",
    title="From a table to a score",
    note=f"{NOTATION} Each table below is one score, with its coefficients b. A term that is blank, or not yet known, "
    "is left out of both sums, and the coefficients g stand in for it. They, the bounds and the variance v hold for "
    "every patient with the same blanks as the example's. For other blanks they follow from the terms' means and "
    "covariances in `model.json`. A recipient's AMH, follicles and FSH count as blank.",
    preformatted="score    = sum(b * x) + clip(sum(g * x), least, most)\nP(score) = expit(score / sqrt(1 + 0.346 * v))",
)
_FURTHER = Text(
    name="rule-further",
    title="Further retrievals",
    note="Where a chance is given for a further retrieval, it is the same sum for her older by the wait between two. "
    "Her last eggs, her last embryos and her failed transfers are then each taken at the mean of log(1 + number), "
    "among those for whom the retrieval before it fails.",
    preformatted="P(within 2) = 1 - (1 - P(first)) * (1 - P(second))",
)
_COUNT = """\
mu   = exp(mean + v / 2)
r    = 1 / ((1 + exp(-size)) * exp(v) - 1)
phi  = 1 - P(responds)
q    = expit(few)
P(n) = (1 - phi) * dnbinom(n, size = r, mu = mu) + phi * (1 - q) * q^n"""
_THINNED = """\
p        = {chance}
weight_k = choose(n, k) * beta(k + rho * p, n - k + rho * (1 - p)) / beta(rho * p, rho * (1 - p)){leaning}
P(k | n) = weight_k / sum(weight)"""
_TRANSFER = """\
u   = P(uterus)
s   = P(kept)
e_1 = P(embryo), of the embryo for which it is highest
e_j = expit(logit(P(embryo)) + further), of each other embryo
P(birth) = u * s * (1 - prod(1 - e_j))"""


def rules(answer: JourneyAnswer) -> Iterator[Text]:
    stages, habits, question = answer.journey.stages, answer.journey.habits, answer.question
    yield _SCORES
    if "eggs" in stages or "embryos_alone" in stages:
        counted = "eggs" if "eggs" in stages else "usable embryos"
        note = f"The number of {counted}, n, is negative binomial, with a floor for a retrieval that fails. v is that "
        note += f"of the score `mean`. {MOST_EGGS} stands for that many or more."
        note += " Eggs that have been counted or thawed are taken as given." * ("embryos" in stages)
        yield Text(name="rule-eggs", title=counted.capitalize(), note=note, preformatted=_COUNT)
    if "embryos" in stages:
        note = (
            "The number of usable embryos, k, from n eggs is beta-binomial, with rho = exp(size). w is `none`, `one` "
            f"and `two` for k of 0, 1 and 2, and otherwise 0. {MOST_USABLE} stands for that many or more. ivfml "
            "interpolates between values of logit(P(share)) that are 0.1 apart, and never lets the chance of k or "
            "fewer rise with n. Without these two steps, a result differs a little from ivfml's."
        )
        formulas = _THINNED.format(chance="expit(logit(P(share)) + by_eggs)", leaning=" * exp(w)")
        yield Text(name="rule-embryos", title="Embryos from eggs", note=note, preformatted=formulas)
    if "euploid" in stages:
        note = "With testing, k of n embryos are euploid, with rho = exp(size), and only those can be transferred."
        if question is Question.EMBRYOS:
            when = "before" if habits.counts_aneuploid else "after"
            note += f" This clinic counts its usable embryos {when} testing."
        formulas = _THINNED.format(chance="P(share)", leaning="")
        yield Text(name="rule-euploid", title="Euploid embryos", note=note, preformatted=formulas)
    if "implantation" in stages:
        note = (
            "The uterus is receptive with chance u. If it is, embryo j implants with chance e_j, independently of the "
            "others, and then gives identical twins with chance expit(splitting). The pregnancy ends in a birth with "
            "chance s."
        )
        yield Text(name="rule-transfer", title="One transfer", note=note, preformatted=_TRANSFER)
    if "going_on" in stages:
        yield _course(question, habits.thaw_survival)
    if question is Question.RETRIEVAL:
        yield _FURTHER
    if question is Question.NEXT_RETRIEVAL:
        years = exact(habits.months_to_return / 12)
        note = (
            f"The answer is that for a whole retrieval, {years} years later. She, her eggs, "
            "her partner and her infertility are that much older, and the failed retrieval is now her last one. Its "
            "transfers are added to her failed ones. Where it had frozen embryos, their number is not known, and "
            "log(1 + failed) is taken at its mean over the ways in which that retrieval fails."
        )
        yield Text(name="rule-next", title="The next retrieval", note=note)


def _course(question: Question, survival: float) -> Text:
    start = (
        "Her fresh transfer is as she had it, and the rest of her embryos are thawed in later ones. Where their number "
        "is not known, it is averaged over as from her eggs."
        if question is Question.EMBRYOS_KNOWN
        else "The answer is the mean over her number of embryos. The first transfer is fresh with chance P(fresh), and "
        "every other is thawed. A fresh transfer is always made."
    )
    note = (
        f"{start} More than {MOST_EMBRYOS} embryos count as {MOST_EMBRYOS}. She goes on to each thawed transfer with "
        "chance P(goes_on). It has two embryos or more with chance P(two) if two are left, and of those it has three "
        f"with chance P(three) if three are left. A thawed embryo's e is multiplied by {exact(survival)}, the share "
        f"that survive. She stops at a birth, with no embryo left, or after {MOST_TRANSFERS} transfers. `turn`, "
        "`failed`, `left` and `spare` change from one transfer to the next."
    )
    formulas = (
        "With m embryos in a transfer, the chance of a birth from it or a later one is\n"
        "B(turn, left) = P(goes_on) * sum(P(m) * (P(birth) + (1 - P(birth)) * B(turn + 1, left - m)))\n"
        f"B(turn, 0) = B({MOST_TRANSFERS}, left) = 0"
    )
    return Text(name="rule-course", title="The transfers from one retrieval", note=note, preformatted=formulas)
