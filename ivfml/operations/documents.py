"""A version's dossier and model card, rendered from the record."""

from datetime import datetime

from ivfml.exhibits import Exhibit, Forest, ForestRow
from ivfml.models.model import Model
from ivfml.operations.visibility import NO_CLINIC, Visible
from ivfml.registry.entries import Result, Standing, Version
from ivfml.registry.record import PromotionRecord
from ivfml.reports.card import model_card
from ivfml.reports.dossier import render_dossier
from ivfml.training.report import TrainingReport

DOSSIER = "dossier.html"
MOST_COMPARED = 20


def documents(
    record: PromotionRecord,
    version: Version,
    *,
    visible: Visible = NO_CLINIC,
    until: datetime | None = None,
    back: str = "",
) -> dict[str, str]:
    """Render the documents, by file name. They get passed on, so by default they hold no other clinic's figures.

    Args:
        visible: The clinics to compare it with.
        until: Leave out the decisions after this moment.
        back: The address of the page that leads to the dossier.
    """
    result = version.result
    assert result.version
    report, model = TrainingReport.model_validate_json(version.report), Model.from_json(version.model)
    standing = record.standing(result.clinic, result.family)
    standing = standing.until(until) if until else standing
    facts, shown = lineage_facts(version, standing), report.public()
    dossier = render_dossier(
        report,
        model,
        facts,
        version=result.version,
        other_clinics=_beside_other_clinics(result, _latest_results(record, result.family, visible)),
        decisions=[each.told for each in standing.about(result.version)],
        fate=standing.fate(result.version),
        back=back,
        shown=shown,
    )
    return {DOSSIER: dossier, "model_card.md": model_card(shown, model, facts)}


def lineage_facts(version: Version, standing: Standing) -> dict[str, str]:
    result, lineage = version.result, version.result.lineage
    facts = {
        "Trained": f"{result.at:%Y-%m-%d %H:%M} UTC",
        "Git revision": lineage.revision,
        "Export (MD5)": lineage.export,
        "Seed": str(lineage.seed),
        "Code": lineage.code,
        "Libraries": ", ".join(f"{name} {number}" for name, number in lineage.libraries.items()),
        "Fingerprint": version.fingerprint,
        "To reproduce": f"ivfml retrain --clinic {result.clinic} --family {result.family} --rev {lineage.revision[:8]}",
    }
    override = standing.override(result.version)
    return {"Gate overridden by": override} | facts if override else facts


def _latest_results(record: PromotionRecord, family: str, visible: Visible) -> list[Result]:
    if visible.clinics is None:
        return record.results(family=family, most=MOST_COMPARED)
    return [result for clinic in sorted(visible.clinics) for result in record.results(clinic, family)]


def _beside_other_clinics(own: Result, latest: list[Result]) -> list[Exhibit]:
    others = [each for each in latest if each.clinic != own.clinic and each.lineage.shares and "auc" in each.metrics]
    if not others or "auc" not in own.metrics:
        return []
    labelled = {"This version": own} | {result.clinic: result for result in others}
    return [
        Forest(
            name="other-clinics",
            title="AUC beside the latest models of the other clinics that you may see",
            note=(
                "Each was validated at its own clinic. Patients differ, so this does not rank clinics or models. "
                f"Of a whole network, only the {MOST_COMPARED} clinics that were retrained last can appear."
            ),
            x_label="AUC",
            reference=0.5,
            rows=[
                ForestRow(label=label, value=m["auc"], low=m.get("auc_low"), high=m.get("auc_high"))
                for label, m in ((label, result.metrics) for label, result in labelled.items())
            ],
        )
    ]
