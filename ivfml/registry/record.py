"""The promotion record: the source of truth for versions, champions and who decided what. MLflow holds a copy."""

import json
from collections.abc import Sequence
from datetime import datetime
from typing import Any, NamedTuple

import sqlalchemy as sql

from ivfml.frozen import Frozen
from ivfml.registry.database import DECISIONS, NOTES, TOLD, VERSIONS, Database
from ivfml.registry.entries import Decision, Rejudged, Result, Standing, Version, standings_of

RESULT, REJUDGED, RENAMED = "result", "rejudged", "renamed"
_CLEARED = "cleared"

_LATEST = (
    sql.select(DECISIONS.c.number, DECISIONS.c.champion)
    .where(DECISIONS.c.clinic == sql.bindparam("clinic"), DECISIONS.c.family == sql.bindparam("family"))
    .order_by(DECISIONS.c.number.desc())
    .limit(1)
)


class Note(NamedTuple):
    kind: str
    clinic: str
    family: str
    key: str
    body: Frozen

    @classmethod
    def of(cls, result: Result) -> "Note":
        return cls(RESULT, result.clinic, result.family, result.lineage.inputs, result)

    @classmethod
    def cleared(cls, kind: str, clinic: str, family: str = "") -> "Note":
        """After this the subject has no current note of this kind, until another is written."""
        return cls(kind, clinic, family, _CLEARED, Frozen())


class PromotionRecord(Database):
    def append(
        self, *, decisions: Sequence[Decision] = (), notes: Sequence[Note] = (), versions: Sequence[Version] = ()
    ) -> None:
        """Write all of this or none of it. Whoever decides holds the `decide` lock from reading to here."""
        with self.writing() as connection:
            self.write(connection, decisions=decisions, notes=notes, versions=versions)

    @staticmethod
    def write(
        connection: sql.Connection,
        *,
        decisions: Sequence[Decision] = (),
        notes: Sequence[Note] = (),
        versions: Sequence[Version] = (),
    ) -> None:
        for version in versions:
            result = version.result
            row = result.model_dump(include={"clinic", "family", "version"}) | version.model_dump()
            row |= {"result": result.model_dump_json(), "params": json.dumps(version.params)}
            connection.execute(VERSIONS.insert(), row)
        for decision in decisions:
            row = decision.model_dump(include={"clinic", "family", "number", "champion"})
            connection.execute(DECISIONS.insert(), row | {"body": decision.model_dump_json()})
        for note in notes:
            connection.execute(NOTES.insert(), note._asdict() | {"body": note.body.model_dump_json()})

    def latest(self, clinic: str, family: str) -> tuple[int, int | None]:
        """How many decisions this model has had, and its champion. Quick enough to ask before every prediction."""
        with self.engine.connect() as connection:
            row = connection.execute(_LATEST, {"clinic": clinic, "family": family}).first()
        return (row.number, row.champion) if row else (0, None)

    def champion(self, clinic: str, family: str) -> int | None:
        return self.latest(clinic, family)[1]

    def decisions(self, clinic: str | None = None, family: str | None = None) -> list[Decision]:
        """Without a clinic, a renamed one's decisions are given once, under its present name."""
        # Record format 1 does not store the champion before a decision.
        model = DECISIONS.c.clinic, DECISIONS.c.family
        before = sql.func.lag(DECISIONS.c.champion).over(partition_by=model, order_by=DECISIONS.c.number)
        query = sql.select(DECISIONS.c.body, before).where(*_equal(DECISIONS, clinic=clinic, family=family))
        query = query if clinic else query.where(DECISIONS.c.clinic.not_in(self.former_names()))
        rows = self._rows(query.order_by(DECISIONS.c.id))
        return [Decision.model_validate(json.loads(body) | {"champion_before": earlier}) for body, earlier in rows]

    def standing(self, clinic: str, family: str) -> Standing:
        return Standing(clinic=clinic, family=family, decisions=self.decisions(clinic, family))

    def standings(self, clinic: str | None = None, family: str | None = None) -> list[Standing]:
        return standings_of(self.decisions(clinic, family))

    def version(self, clinic: str, family: str, version: int, until: datetime | None = None) -> Version | None:
        """With `until`, as it stood at that moment."""
        for row in self._rows(
            VERSIONS.select().where(*_equal(VERSIONS, clinic=clinic, family=family, version=version))
        ):
            later = [Rejudged.model_validate_json(body) for body in self.notes(REJUDGED, clinic, family, str(version))]
            later = [each for each in later if until is None or each.at <= until]
            return Version(
                result=later[0].result if later else Result.model_validate_json(row.result),
                fingerprint=row.fingerprint,
                params=json.loads(row.params),
                model=row.model,
                report=later[0].report if later else row.report,
            )
        return None

    def as_registered(self, result: Result) -> Rejudged:
        """A version's own result and report, whatever was found of it later."""
        own = _equal(VERSIONS, clinic=result.clinic, family=result.family, version=result.version)
        return Rejudged(result=result, report=self._rows(sql.select(VERSIONS.c.report).where(*own))[0].report)

    def trained(self, clinic: str, family: str) -> dict[str, Result]:
        """The result of each version, by fingerprint, oldest first."""
        query = sql.select(VERSIONS.c.fingerprint, VERSIONS.c.result).order_by(VERSIONS.c.version)
        rows = self._rows(query.where(*_equal(VERSIONS, clinic=clinic, family=family)))
        return {row.fingerprint: Result.model_validate_json(row.result) for row in rows}

    def champions(self, clinic: str | None = None, family: str | None = None) -> dict[tuple[str, str], Result]:
        """The result of each version that serves, as it was registered, by clinic and family."""
        latest = sql.select(sql.func.max(DECISIONS.c.id)).where(*_equal(DECISIONS, clinic=clinic, family=family))
        latest = latest.group_by(DECISIONS.c.clinic, DECISIONS.c.family)
        serving = sql.select(DECISIONS.c.clinic, DECISIONS.c.family, DECISIONS.c.champion)
        keys = sql.tuple_(VERSIONS.c.clinic, VERSIONS.c.family, VERSIONS.c.version)
        results = sql.select(VERSIONS.c.clinic, VERSIONS.c.family, VERSIONS.c.result)
        rows = self._rows(results.where(keys.in_(serving.where(DECISIONS.c.id.in_(latest)))))
        return {(row.clinic, row.family): Result.model_validate_json(row.result) for row in rows}

    def results(self, clinic: str | None = None, family: str | None = None, *, most: int | None = None) -> list[Result]:
        """The current result of each model, or of the `most` that were retrained last."""
        return [Result.model_validate_json(body) for body in self.current(RESULT, clinic, family, most)]

    def clinics(self) -> set[str]:
        return {row.clinic for row in self._rows(sql.select(NOTES.c.clinic).where(NOTES.c.kind == RESULT).distinct())}

    def former_names(self) -> set[str]:
        return {json.loads(body)["old"] for body in self.current(RENAMED)}

    def current(
        self, kind: str, clinic: str | None = None, family: str | None = None, most: int | None = None
    ) -> list[str]:
        """The JSON of the latest note of this kind about each clinic and family."""
        last = sql.func.max(NOTES.c.id)
        latest = sql.select(last).where(*_equal(NOTES, kind=kind, clinic=clinic, family=family))
        latest = latest.group_by(NOTES.c.clinic, NOTES.c.family).order_by(last.desc()).limit(most)
        query = sql.select(NOTES.c.body).where(NOTES.c.id.in_(latest), NOTES.c.key != _CLEARED)
        return [row.body for row in self._rows(query.order_by(NOTES.c.clinic, NOTES.c.family))]

    def notes(self, kind: str, clinic: str | None, family: str | None = "", key: str | None = None) -> list[str]:
        """The JSON of every such note, latest first."""
        query = sql.select(NOTES.c.body).where(*_equal(NOTES, kind=kind, clinic=clinic, family=family, key=key))
        return [row.body for row in self._rows(query.where(NOTES.c.key != _CLEARED).order_by(NOTES.c.id.desc()))]

    def latest_key(self, kind: str, clinic: str, family: str) -> str | None:
        query = sql.select(NOTES.c.key).where(*_equal(NOTES, kind=kind, clinic=clinic, family=family))
        return next((row.key for row in self._rows(query.order_by(NOTES.c.id.desc()).limit(1))), None)

    def untold(self, target: str) -> dict[int, Decision]:
        """The decisions that `target` has not yet been told of, by position in the record."""
        mark = sql.select(TOLD.c.decision).where(TOLD.c.target == target).order_by(TOLD.c.id.desc())
        after = sql.func.coalesce(mark.limit(1).scalar_subquery(), 0)
        rows = self._rows(DECISIONS.select().where(DECISIONS.c.id > after).order_by(DECISIONS.c.id))
        return {row.id: Decision.model_validate_json(row.body) for row in rows}

    def mark_told(self, target: str, position: int) -> None:
        """With position 0, `target` is told everything again."""
        with self.engine.begin() as connection:
            connection.execute(TOLD.insert().values(target=target, decision=position))

    def _rows(self, query: sql.Executable) -> Sequence[Any]:
        with self.engine.connect() as connection:
            return connection.execute(query).all()


def _equal(table: sql.Table, **values: str | int | None) -> list[sql.ColumnElement[bool]]:
    return [table.c[name] == value for name, value in values.items() if value is not None]
