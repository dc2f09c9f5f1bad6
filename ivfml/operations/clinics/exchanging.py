"""Exchanging summaries with clinics that have a workspace of their own."""

from collections.abc import Iterator
from datetime import timedelta
from pathlib import Path

from ivfml.errors import NotApplicableError, UsageError
from ivfml.frozen import Frozen
from ivfml.monitoring.performance.findings import Tallies
from ivfml.monitoring.performance.yearly import YearlyTotals
from ivfml.network import plausible
from ivfml.network.summary import Findings, Summary
from ivfml.operations import events
from ivfml.operations.events import Outside
from ivfml.operations.exports import quality, stored_totals
from ivfml.operations.exports.disagreements import require_in_order
from ivfml.operations.network.summary_file import SentClinic, SummaryFile
from ivfml.operations.opening import OpenWorkspace
from ivfml.operations.retraining.planning import Plan, Request
from ivfml.operations.retraining.progress import Progress
from ivfml.operations.retraining.steps import Steps
from ivfml.registry.entries import now
from ivfml.registry.summaries import Member, Summaries
from ivfml.workspace import changes, folder
from ivfml.workspace.snapshot import digest

_STALE_YEARS = 2


class Exchanged(Frozen):
    file: Path
    clinics: list[str]
    """Those whose summaries were written or added."""
    unchanged: list[str] = []
    withdrawn: list[str] = []
    """Those that no longer share."""
    left_out: dict[str, str] = {}
    """Why a clinic that shares has no summary in the file."""


def write(workspace: OpenWorkspace, path: Path) -> Exchanged:
    """The summaries of this workspace's own clinics that share. Those that it was sent are not passed on."""
    record = workspace.record
    if path.is_dir() or not path.parent.is_dir() or (path.exists() and not _is_summary(path)):
        raise UsageError(f"{path} must be a new file, or an earlier summary, in a folder that exists.")
    with record.lock("retrain"):
        changes.commit_settings(workspace.root)
        require_in_order(workspace)
        plan = Plan(workspace, Request())
        steps, teaching = Steps(plan, Progress()), plan.teaching
        steps.check_exports(plan.checks_of(teaching.sharing))
        steps.make_network(to_send=True)
        stored_totals.refresh(workspace, plan.snapshot)
    clinics, left_out, tallies = {}, {}, stored_totals.tallies(workspace)
    for export in teaching.sharing:
        name, member = export.clinic, teaching.members.get(export.first_name)
        summary = teaching.kept.read(member.summary) if member else None
        if not (member and summary):
            left_out[name] = steps.faults.get(export.digest, f"Its export was refused. See `ivfml quality {name}`.")
            continue
        outcomes = tallies[name].outcomes.items() if name in tallies else ()
        clinics[name] = SentClinic(
            formerly=export.formerly,
            withdrawals=len(events.erasures(record, name)) + len(events.retracted(record, name)),
            summary=Summary.model_validate_json(summary),
            findings=Findings.model_validate_json(teaching.kept.read(member.findings) or "{}"),
            totals={outcome: totals for outcome, each in outcomes if (totals := YearlyTotals.of(each))},
        )
    retracted = {each.clinic for each in events.retracted(record, None)} - record.former_names()
    gone = sorted({*plan.snapshot.exports, *retracted} - {each.clinic for each in teaching.sharing})
    if not (clinics or gone):
        why = " ".join(f"{name}: {fault}" for name, fault in left_out.items()) or "`ivfml add` adds one."
        raise NotApplicableError(f"There is no accepted export to summarise. {why}")
    folder.write_whole(path, SummaryFile(written=now(), not_sharing=tuple(gone), clinics=clinics).text().encode())
    return Exchanged(file=path, clinics=list(clinics), withdrawn=gone, left_out=left_out)


def add(workspace: OpenWorkspace, path: Path) -> Exchanged:
    """Takes all that is new in the file, or nothing. The next retraining learns from it."""
    sent, record = SummaryFile.read(path), workspace.record
    with record.lock("retrain"):
        known, kept = events.outside(record), Summaries(record)
        for name in known.keys() & {*sent.clinics, *sent.not_sharing}:
            if sent.written < known[name].written:
                raise UsageError(
                    f"{path.name} is stale: it was written on {sent.written:%Y-%m-%d at %H:%M} UTC, and a later file "
                    f"about {name} has been added."
                )
        for name, clinic in sent.clinics.items():
            changes.check_name(name)
            if fault := next(_faults(workspace, name, clinic, sent), None):
                raise UsageError(f"{path.name} is refused, and nothing has changed. The summary of {name} {fault}.")
        new = {name: _as_kept(name, each, known.get(name), sent) for name, each in sent.clinics.items()}
        same = [name for name in new if name in known and new[name].is_same(known[name])]
        left = {*sent.not_sharing, *(name for each in sent.clinics.values() for name in each.formerly)} - new.keys()
        gone = [known[name].without_any() for name in sorted(left & known.keys()) if known[name].member]
        if len(same) == len(new) and not gone:
            raise UsageError(f"{path.name} holds nothing new: its summaries have been added already.")
        for clinic in sent.clinics.values():
            for part in (clinic.summary, clinic.findings):
                kept.keep(digest(part), part.model_dump_json())
        changed = [*(each for name, each in new.items() if name not in same), *gone]
        record.append(notes=[each.model_copy(update={"written": sent.written}).note for each in changed])
    added = [name for name in new if name not in same]
    return Exchanged(file=path, clinics=added, unchanged=same, withdrawn=[each.clinic for each in gone])


def _faults(workspace: OpenWorkspace, name: str, clinic: SentClinic, sent: SummaryFile) -> Iterator[str]:
    record = workspace.record
    known, kept = events.outside(record), Summaries(record)
    if name in {*workspace.clinics(), *record.former_names()}:
        yield "has the name of one of this workspace's own clinics. If it is another, rename one of the two"
    if clinic.as_of > now().date() + timedelta(days=1):
        yield f"is dated {clinic.as_of}, which is in the future"
    yield from (f"is implausible: {fault}" for fault in plausible.faults(clinic.summary))
    checks = (quality.latest(workspace, each) for each in workspace.clinics())
    newest = max((each.report.as_of for each in checks if each and each.report.as_of), default=clinic.as_of)
    if newest - clinic.as_of > timedelta(days=365 * _STALE_YEARS):
        yield f"is stale: it is of {clinic.as_of}, over {_STALE_YEARS} years before this workspace's latest export"
    if (last := known.get(name)) and last.withdrawals >= clinic.withdrawals:
        if last.member and last.member.as_of and clinic.as_of < last.member.as_of:
            yield f"is stale: it is of {clinic.as_of}, and one of {last.member.as_of} has been added"
        if _as_kept(name, clinic, None, sent).key in last.retracted:
            yield "was retracted here. Ask for one of a corrected export"
    others = kept.latest | {other: each.member for other, each in known.items() if each.member}
    texts = {other: kept.read(each.summary) for other, each in others.items()}
    texts |= {other: each.summary.model_dump_json() for other, each in sent.clinics.items()}
    for other, text in texts.items():
        if clinic.summary.stages and text == texts[name] and other not in (name, *clinic.formerly):
            yield f"repeats that of {other}, whose patients would be counted twice"


def _as_kept(name: str, clinic: SentClinic, last: Outside | None, sent: SummaryFile) -> Outside:
    keys = {"summary": digest(clinic.summary), "findings": digest(clinic.findings)}
    member = Member.model_validate({"export": digest(keys), "as_of": clinic.as_of, **keys})
    tallies = Tallies(indicators={}, outcomes={outcome: each.spread() for outcome, each in clinic.totals.items()})
    before = last or Outside(clinic=name, written=sent.written)
    before = before.without_any() if clinic.withdrawals > before.withdrawals else before
    changed = {
        "member": member,
        "tallies": tallies.model_dump_json(),
        "withdrawals": clinic.withdrawals,
        "sent": (*before.sent, member.export),
        "withdrawn": tuple(key for key in before.withdrawn if key != member.export),
    }
    return before.model_copy(update=changed)


def _is_summary(path: Path) -> bool:
    with path.open("rb") as file:
        return b'"ivfml summary"' in file.read(100)
