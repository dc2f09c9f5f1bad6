"""A patient is entered once: her values follow her, and one report holds the answers before treatment."""

import re

import pytest

from ivfml.operations.champions import reviews
from tests.web.conftest import Forms
from tests.web.test_consultation import HERE, JARGON, KNOWN, chances, known, text

pytestmark = pytest.mark.xdist_group("web")


def sent(page):
    """What a browser would send from the page's form, untouched."""
    fields = Forms(page.text).found[-1][1]
    for name, options in re.findall(r'<select[^>]* name="([^"]+)"(.*?)</select>', page.text, re.S):
        if chosen := re.search(r'<option(?: value="([^"]*)")? selected>([^<]*)', options):
            fields[name] = chosen[1] or chosen[2]
    return fields


def go_on(user, page, topic):
    """Presses a button under "Go on with this patient"."""
    assert f'formaction="{HERE}/{topic}"' in page.text
    return user.post(f"{HERE}/{topic}", data=sent(page) | {"from-page": "any"})


def test_the_report_has_each_page_s_figures(site):
    user, patient = site.user(), known(site, "pre_treatment") | {"oocytes": 2}
    report = user.submit(f"{HERE}/report", **patient)
    for topic in ("before-treatment", "eggs", "embryos"):
        alone = chances(user.submit(f"{HERE}/{topic}", **patient | {"oocytes": ""}))
        assert alone
        assert alone.items() <= chances(report).items()
    assert not JARGON.search(text(report))


def test_donor_eggs_are_compared_only_where_they_were_checked(site, monkeypatch):
    user, patient = site.user(), known(site, "pre_treatment") | {"age": 41}
    monkeypatch.setattr("ivfml.web.patient_report._LEAST_DONOR_CYCLES", 10**6)
    assert "no comparison with donor eggs" in text(user.submit(f"{HERE}/report", **patient))
    monkeypatch.setattr("ivfml.web.patient_report._LEAST_DONOR_CYCLES", 1)
    page = user.submit(f"{HERE}/report", **patient)
    assert chances(page)["donor_live_birth"] > 1.5 * chances(page)["live_birth"]
    own, donated = text(page).split("with the eggs of a donor")
    assert ("Likely range" in own, "Likely range" in donated) == (True, False)


def test_donor_eggs_have_a_figure_where_her_own_have_none(site):
    user, patient = site.user(), known(site, "pre_treatment") | {"age": 41}
    usual, spent = (chances(user.submit(f"{HERE}/report", **patient | {"amh": amh})) for amh in (2, 0.01))
    assert "live_birth" not in spent
    assert spent["donor_live_birth"] == pytest.approx(usual["donor_live_birth"], abs=0.02)


def test_a_part_without_a_champion_has_no_figure(site):
    reviews.reject(site.workspace, "harbour", "oocyte_yield", 1, actor="ann", reason="New protocol")
    page = site.user().submit(f"{HERE}/report", **known(site, "pre_treatment"))
    assert ("poor_response" in chances(page), "no_embryo" in chances(page)) == (False, True)
    assert "This clinic has none at present" in text(page)


def test_her_values_and_units_survive_a_page_that_does_not_ask_for_them(site):
    user, patient = site.user(), known(site, "pre_treatment") | {"amh": "15", "amh-unit": "pmol/L"}
    first = user.submit(f"{HERE}/before-treatment", **patient)
    between = go_on(user, first, "ectopic")
    assert (between.status_code, "This page needs more" in between.text) == (200, True)
    assert chances(go_on(user, between, "before-treatment")) == chances(first) != {}


def test_a_page_for_own_eggs_neither_answers_for_a_recipient_nor_forgets_her_donor(site):
    user, patient = site.user(), known(site, "pre_treatment") | {"donor_eggs": "yes", "oocyte_age": 27, "age": 41}
    first = user.submit(f"{HERE}/before-treatment", **patient)
    eggs = go_on(user, first, "eggs")
    assert not chances(eggs)
    assert chances(go_on(user, eggs, "before-treatment")) == chances(first) != {}


def test_a_frozen_transfer_is_still_one_after_a_page_about_retrievals(site):
    user, patient = site.user(), KNOWN | {"cycle_type": "frozen", "oocyte_age": 34}
    first = user.submit(f"{HERE}/this-transfer", **patient)
    eggs = go_on(user, first, "eggs")
    assert "poor_response" in chances(eggs)
    assert chances(go_on(user, eggs, "this-transfer")) == chances(first) != {}


def test_one_or_two_counts_the_embryo_that_is_kept(site):
    def ask(others):
        return user.submit(f"{HERE}/one-or-two", **KNOWN | {"other-embryos": others})

    user = site.user()
    page = ask("4BB, 3BC")
    one = float(re.search(r'data-event="live_birth" data-chance="(.+?)"', page.text)[1])
    found = chances(page)
    assert one < found["in_turn_live_birth"] < found["all_embryos"] < chances(ask("4AA; 4AA"))["all_embryos"]
    assert found["in_turn_multiple"] < found["multiple"] / 3
    assert chances(ask("D5 4BB, 3BC")) == found
    assert chances(ask("D6 4BB, 3BC")).keys() == found.keys()
    assert "no number from embryo 4 on" in text(ask("4BB, morula"))
    for wrong in ("12", "-1", "4AA 4BB", "lots"):
        assert 'id="p-other-embryos"' in ask(wrong).text


def test_a_page_without_figures_says_which_records_it_needs(site):
    assert "thawed a patient's own eggs" in text(site.user().get(f"{HERE}/frozen-eggs"))
