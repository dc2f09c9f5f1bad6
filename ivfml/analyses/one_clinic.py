"""The papers' analyses on one clinic's mature rows."""

import warnings
from collections.abc import Sequence
from importlib import import_module

from joblib import Parallel, cpu_count, delayed

from ivfml.analyses import yields
from ivfml.analyses.separately import separately
from ivfml.data.export import Export
from ivfml.data.threads import one_thread
from ivfml.errors import PluginError
from ivfml.exhibits import Exhibit, Section, Table, Text
from ivfml.families import catalogue
from ivfml.families.cohort import Cohort, build_cohort, prepare
from ivfml.families.family import Family, Training
from ivfml.faults import describe
from ivfml.models.options import Options
from ivfml.training.cohort_table import compare_cohorts
from ivfml.training.split import enough_to_fit, split_cohort

_PAPERS = ("ectopic", "embryo_uterus", "live_birth", "multi_cycle", "pre_treatment", "transfer")


def analyse(export: Export, options: Options, seed: int, families: Sequence[str] | None = None) -> list[Section]:
    """A section for each family. One that the data cannot feed says why, and does not stop the others."""
    export, names = prepare(export), list(families or catalogue.usual())
    # Libraries with circles among their modules are not safe to import from two threads at once.
    import_module("lightgbm")
    # The later families take longest, and so start first.
    with one_thread(), warnings.catch_warnings(action="ignore"):
        threads = Parallel(min(len(names), cpu_count()), prefer="threads")
        return list(threads(delayed(_section)(name, export, options, seed) for name in names[::-1]))[::-1]


def _section(name: str, export: Export, options: Options, seed: int) -> Section:
    try:
        family = catalogue.family(name)
    except PluginError as error:
        return Section(title=name, exhibits=[Text(name=f"{name}-not-analysed", title="Not analysed", note=str(error))])
    exhibits: list[Exhibit] = []
    question = family.question
    try:
        cohort = build_cohort(family, export, options)
        question = cohort.question
        exhibits.append(_flow(cohort))
    except Exception as error:
        exhibits.append(Text(name="not-analysed", title="Not analysed", note=describe(error)))
    else:
        training = cohort.training(options, seed)

        def of_the_paper() -> Sequence[Exhibit]:
            enough = enough_to_fit(family.outcome.events[0].happened(training.levels))
            return _own_analyses(family, training) if enough else []

        def periods() -> list[Exhibit]:
            split = split_cohort(cohort, options, seed)
            return [compare_cohorts(split.training, split.validation)]

        exhibits += separately({"The paper's analyses": of_the_paper, "Training and validation periods": periods})
    prefix = family.name.replace("_", "-") + "-"
    named = [each.model_copy(update={"name": prefix + each.name.removeprefix(prefix)}) for each in exhibits]
    return Section(title=f"{family.name}: {question}", exhibits=named)


def _own_analyses(family: Family, training: Training) -> Sequence[Exhibit]:
    """A plug-in brings its own. The built-in ones are in this package, where a change to them makes no model due."""
    if family.analyse:
        return family.analyse(training)
    if family.name in yields.LAST:
        return yields.yield_tables(yields.LAST[family.name], training)
    return import_module(f"ivfml.analyses.{family.name}").analyse(training) if family.name in _PAPERS else []


def _flow(cohort: Cohort) -> Table:
    return Table(
        name="flow",
        title="Cycles analysed",
        columns=["Step", "Cycles"],
        rows=[
            ["Accepted from the export", len(cohort.export.cycles)],
            *([f"Left out. {reason}", rows] for reason, rows in cohort.left_out.items()),
            ["Analysed", len(cohort.rows)],
        ],
        counts=["Cycles"],
    )
