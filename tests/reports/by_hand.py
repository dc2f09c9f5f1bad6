"""A reader with a dossier and a calculator. Nothing here comes from ivfml: the numbers are read from the page."""

import csv
import html
import re
from functools import cache
from math import exp, log, sqrt

import numpy as np
from scipy.special import expit, logit
from scipy.stats import betabinom, nbinom

DASH = "\N{EN DASH}"


def _text(markup):
    return html.unescape(re.sub("<[^>]+>", "", markup)).strip()


def _value(text):
    try:
        return None if text == DASH else float(text)
    except ValueError:
        return text


def evaluate(expression, values):
    functions = {
        "log": lambda x: log(x) if x else -np.inf,
        "clip": lambda x, low, high: min(max(x, low), high),
        "ifelse": lambda test, yes, no: yes if test else no,
        "is_na": lambda x: x is None,
    }
    return float(eval(expression.replace("^", "**").replace("is.na", "is_na"), functions, values))


def dnbinom(counts, size, mu):
    return nbinom.pmf(counts, size, size / (size + mu))


def closed(chances):
    return np.r_[chances, max(1 - chances.sum(), 0)]


class Page:
    def __init__(self, page):
        self.figures = dict(re.findall(r'(?s)<figure id="([^"]+)"(.*?)</figure>', page))

    def table(self, name):
        rows = re.findall("(?s)<tr>(.*?)</tr>", self.figures[name])
        head, *body = ([_text(cell) for cell in re.findall("(?s)<t[hd] [^>]*>(.*?)</t[hd]>", row)] for row in rows)
        return [
            {key: cell if key == "x" else _value(cell) for key, cell in zip(head, row, strict=True)} for row in body
        ]

    def title(self, name):
        return _text(re.search("<figcaption>(.*?)</", self.figures[name])[1])

    def number(self, name, before):
        """The one that follows these words in a rule."""
        return float(re.search(f"{before} (-?[0-9.]*[0-9])", _text(self.figures[name]))[1])

    @property
    def patient(self):
        lines = _text(re.search("(?s)<pre[^>]*>(.*?)</pre>", self.figures["example-patient"])[1]).splitlines()
        return next(csv.DictReader(lines))


class Journey(Page):
    """`changed` replaces some of the example's values."""

    def __init__(self, page, changed):
        super().__init__(page)
        self.changed, self.table = changed, cache(self.table)

    def constant(self, title):
        return next(row["b"] for row in self.table("constants") if row["Score"] == title)

    def score(self, stage, name, use, **state):
        """With its variance."""
        if (figure := f"equation-{stage}-{name}") not in self.figures:
            return next(row["b"] for row in self.table("constants") if row["Score"].endswith(f": {name}")), 0
        values = {row["Name"]: row[use] for row in self.table("quantities")} | self.changed | state
        told = [row for row in self.table(figure) if row[f"{use} x"] is not None]
        b, g = (sum(row.get(key, 0) * evaluate(row["x"], values) for row in told) for key in ("b", f"{use} g"))
        (ends,) = (
            row for row in self.table("example-scores") if (row["Score"], row["For"]) == (self.title(figure), use)
        )
        return b + min(max(g, ends["least"]), ends["most"]), ends["v"]

    def p(self, *which, **state):
        score, v = self.score(*which, **state)
        return expit(score / sqrt(1 + 0.346 * v))

    def eggs(self):
        (mean, v), (size, _) = self.score("eggs", "mean", "Her"), self.score("eggs", "size", "Her")
        r, phi = 1 / ((1 + exp(-size)) * exp(v) - 1), 1 - self.p("eggs", "responds", "Her")
        n, q = np.arange(70), expit(self.constant("Eggs: few"))
        return closed((1 - phi) * dnbinom(n, r, exp(mean + v / 2)) + phi * (1 - q) * q**n)

    def embryos(self):
        share, rho = logit(self.p("embryos", "share", "Her")), exp(self.constant("Embryos from eggs: size"))
        w = np.r_[[self.constant(f"Embryos from eggs: {name}") for name in ("none", "one", "two")], np.zeros(68)]
        found = np.zeros(71)
        for n, chance in enumerate(self.eggs()):
            by_eggs = sum(row["b"] * evaluate(row["x"], {"n": n}) for row in self.table("equation-embryos-by_eggs"))
            p = expit(share + by_eggs)
            weights = betabinom.pmf(np.arange(71), n, rho * p, rho * (1 - p)) * np.exp(w)
            found += chance * weights / weights.sum()
        return found

    def transfer(self, use, m=1, survival=1, **state):
        e = self.p("implantation", "embryo", use, **state)
        other = expit(logit(e) + self.constant("Heartbeats from embryos: further"))
        carried = self.p("implantation", "uterus", use, **state) * self.p("loss", "kept", use, **state)
        return carried * (1 - (1 - survival * e) * (1 - survival * other) ** (m - 1))

    def onwards(self, embryos, turn, left, use="Thawed"):
        @cache
        def birth(turn, left, use):
            if not left or turn == 6:
                return 0
            state = {"embryos": embryos, "turn": turn, "failed": earlier + turn, "left": left}
            two, three = (self.p("number", name, use, **state) * (left >= m) for m, name in ((2, "two"), (3, "three")))
            total, thawed = 0, use == "Thawed"
            for m, share in enumerate((1 - two, two * (1 - three), two * three)[:left], 1):
                born = self.transfer(use, m, survival if thawed else 1, spare=not thawed and left > m, **state)
                total += share * (born + (1 - born) * birth(turn + 1, left - m, "Thawed"))
            return total * (self.p("going_on", "goes_on", use, **state) if thawed else 1)

        earlier = next(row["Fresh"] for row in self.table("quantities") if row["Name"] == "failed")
        survival = self.number("rule-course", "multiplied by")
        return birth(turn, left, use)

    def retrieval(self):
        fresh, embryos = self.p("fresh", "fresh", "Her"), self.embryos()
        given = [fresh * self.onwards(k, 0, k, "Fresh") + (1 - fresh) * self.onwards(k, 0, k) for k in range(11)]
        return closed(embryos[:10]) @ given

    def embryos_known(self):
        born, frozen = self.transfer("Fresh"), int(self.patient["embryos_frozen"])
        return born + (1 - born) * self.onwards(1 + frozen, 1, frozen)


class Regression(Page):
    def __init__(self, page, changed):
        super().__init__(page)
        self.values = {row["Name"]: row["Her"] for row in self.table("quantities")} | changed
        self.egg_age = changed.get("oocyte_age")

    def scores(self, name):
        def x(row):
            blank = any(self.values.get(word, 0) is None for word in re.findall(r"\w+", row["x"]))
            return row["x if blank"] if blank else evaluate(row["x"], self.values)

        rows = self.table(f"equation-{name}")
        return np.array([x(row) for row in rows]) @ [
            [row[key] for key in row if key.startswith("b of")] for row in rows
        ]

    def linear(self):
        weights = np.exp(np.r_[0, self.scores("linear")])
        return weights / weights.sum()

    def counts(self, levels):
        def score(row):
            base = next((each for each in rows if each["Equation"] == row["Base"]), None)
            return self.scores(f"count-{row['Equation'].split()[1]}")[0] + (row["Weight"] * score(base) if base else 0)

        rows = self.table("equations-count")
        row = next(
            row for row in rows if all(self.values.get(name, 0) is not None for name in row["Needs"].split(", "))
        )
        return closed(dnbinom(np.arange(levels - 1), row["size"], exp(score(row))))

    def corrected(self, chances):
        self.values["log_odds"] = logit(1 - chances[0])
        weights = chances * np.exp(np.r_[0, self.scores("correction")])
        return weights / weights.sum()

    def embryo_uterus(self):
        grade = sum(row["Her x"] * row["b of grade"] for row in self.table("equation-grade"))
        born = expit(self.scores("uterus")[0]) * expit(self.scores("embryo")[0] + grade)
        return np.array([1 - born, born])

    def birth(self, chances):
        """From one embryo, at the clinic's level."""
        if "rule-level" not in self.figures:
            return 1 - chances[0]
        egg_age = self.egg_age or float(self.patient["age"])
        older = self.number("rule-level", "38 and over,") if egg_age >= 38 else 0
        w = (1 - chances[0]) * exp(self.number("rule-level", "shift =") + older)
        return w * (1 - 0.45 * chances[0]) / (0.55 * chances[0] + w)
