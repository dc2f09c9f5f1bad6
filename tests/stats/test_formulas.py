import numpy as np
import pytest

from ivfml import stats
from ivfml.errors import FitError, UsageError


@pytest.mark.parametrize(
    "term",
    [
        "open('{path}', 'w')",
        "{{open('{path}', 'w')}}",
        "I(__import__('pathlib').Path('{path}').touch())",
        "I(dose.to_csv('{path}'))",
        "np.save('{path}', dose)",
        "C(dose, levels=[open('{path}', 'w')])",
        "I([open('{path}', 'w') for x in dose])",
        "I((lambda: open('{path}', 'w'))())",
        'I(f\'{{open("{path}", "w")}}\')',
        "I(dose.__class__)",
        "I(dose[0])",
        "scale(dose, _state=dose)",
        "I(9**9**9**9)",
        "I(dose + I('a') * 9999999999)",
        "poly(dose, 999999999)",
        "bs(dose, df=999999999)",
        "*".join(f"x{i}" for i in range(40)),
        "(dose + icsi + embryos)**99",
        "dose" + " + dose" * 400,
        "(" * 900 + "dose",
        "dose + (1 | patient)",
        "dose +",
        ".",
    ],
    ids=lambda term: term[:30],
)
def test_a_formula_cannot_run_code_or_exhaust_the_machine(term, cycles, tmp_path):
    term = term.format(path=tmp_path / "made")
    with pytest.raises(UsageError):
        stats.logit(f"live_birth ~ {term}", cycles)
    with pytest.raises(UsageError):
        stats.embryo_uterus("live_birth ~ 1", cycles, embryo=term, transferred="embryos")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("written", "same"),
    [
        ("np.log(dose)", "logged"),
        ("log(`total dose`)", "logged"),
        ("I(log(sqrt(dose)) * 2)", "logged"),
        ("`total dose`", "dose"),
        ("scale(dose)", "center(dose)"),
        ("poly(dose, 2)", "dose + I(dose**2)"),
        ("bs(dose, df=3)", "poly(dose, degree=3)"),
        ("C(diagnosis, contr.treatment(base='male'))", "I(diagnosis == 'male') + I(diagnosis == 'female')"),
        ("dose %in% diagnosis", "dose:diagnosis"),
        ("0 + diagnosis", "diagnosis"),
        ("(dose + icsi)**2", "dose * icsi"),
        ("I((dose > 2) & (icsi == 1))", "as.numeric(dose > 2):icsi"),
    ],
)
def test_equivalent_formulas_fit_and_predict_alike(written, same, cycles):
    data = cycles.assign(logged=np.log(cycles.dose), **{"total dose": cycles.dose})
    first, second = (stats.logit(f"I(live_birth > 0) ~ {terms}", data) for terms in (written, same))
    assert first.llf == pytest.approx(second.llf)
    assert first.predict(data[:5]).to_numpy() == pytest.approx(second.predict()[:5].to_numpy())


def test_errors_name_the_term_and_no_value(cycles):
    with pytest.raises(FitError, match=r"log\(icsi\) is infinite"):
        stats.logit("live_birth ~ log(icsi)", cycles)
    with pytest.raises(FitError, match="Cannot evaluate") as raised:
        stats.logit("live_birth ~ log(diagnosis)", cycles)
    assert "female" not in str(raised.value)
