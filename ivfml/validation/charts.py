"""One event's curves as charts."""

from ivfml.exhibits import Chart, Series
from ivfml.validation.evidence import Agreement, Curve, Curves, EventEvidence, Scores


def rate_points(label: str, x: list[float], groups: list[Agreement], *, residual: bool = False) -> Series:
    """Observed rates with their 95% intervals; with `residual`, less the expected rates."""
    points = [(at, group.public()) for at, group in zip(x, groups, strict=True) if not group.too_few]
    y, low, high = [], [], []
    for _, group in points:
        origin = group.expected_rate if residual else 0
        y.append(group.observed_rate - origin)
        low.append(group.rate_low - origin)
        high.append(group.rate_high - origin)
    return Series(label=label, style="points", x=[at for at, _ in points], y=y, low=low, high=high)


def _with_auc(label: str, scores: Scores) -> str:
    return f"{label}, AUC {scores.auc.value:.3f}" if scores.auc else label


def _control_line(label: str, curve: Curve | None) -> list[Series]:
    return [Series(label=label, style="dashed", x=curve.x, y=curve.y)] if curve else []


def roc_chart(event: EventEvidence, curves: Curves) -> Chart:
    return Chart(
        name=f"roc-{event.name}",
        title=f"ROC curve for {event.label}",
        note="The further above the diagonal, the better the predictions rank cycles.",
        x_label="1 - specificity",
        y_label="Sensitivity",
        series=[
            Series(label=_with_auc("Model", event.model), x=curves.roc.x, y=curves.roc.y),
            *(_control_line(_with_auc("Control", event.control), curves.control_roc) if event.control else []),
        ],
        diagonal=True,
    )


def calibration_chart(event: EventEvidence, curves: Curves) -> Chart:
    smooth, groups = curves.calibration, curves.risk_groups
    line = [Series(label="Smooth", x=smooth.x, y=smooth.y, low=smooth.low, high=smooth.high)] if smooth.x else []
    return Chart(
        name=f"calibration-{event.name}",
        title=f"Calibration for {event.label}",
        note="On the diagonal, predictions come true as often as they say. The band and whiskers are 95% intervals; "
        "the bars show where the predictions lie.",
        x_label="Predicted chance",
        y_label="Observed rate",
        series=[
            *line,
            rate_points("Risk groups", [group.expected_rate for group in groups], groups),
            Series(label="Share of cycles", style="bars", x=curves.distribution.x, y=curves.distribution.y),
        ],
        diagonal=True,
    )


def residual_chart(event: EventEvidence, curves: Curves) -> Chart:
    x = [group.expected_rate for group in curves.risk_groups]
    return Chart(
        name=f"residuals-{event.name}",
        title=f"Residuals for {event.label}",
        note="Observed less expected rate in groups of rising risk, with 95% intervals.",
        x_label="Predicted chance",
        y_label="Mean residual",
        series=[
            rate_points("Risk groups", x, curves.risk_groups, residual=True),
            Series(label="No error", style="dashed", x=[0, x[-1]], y=[0, 0]),
        ],
    )


def decision_chart(event: EventEvidence, curves: Curves) -> Chart:
    rate, model = event.model.agreement.observed_rate, curves.net_benefit
    floor = -rate / 5
    everyone = {x: y for x in model.x if (y := rate - (1 - rate) * x / (1 - x)) >= floor}
    return Chart(
        name=f"decision-{event.name}",
        title=f"Decision curve for {event.label}",
        note="The net benefit of acting whenever the predicted chance reaches a threshold, in true positives a cycle. "
        "The model helps at thresholds where its line is highest.",
        x_label="Threshold",
        y_label="Net benefit",
        series=[
            Series(label="Model", x=model.x, y=model.y),
            *_control_line("Control", curves.control_net_benefit),
            Series(label="Act for all", style="dashed", x=list(everyone), y=list(everyone.values())),
            Series(label="Act for none", style="dashed", x=[0, model.x[-1]], y=[0, 0]),
        ],
        y_range=(floor, rate * 1.1) if rate else None,
    )
