"""The record's tables and locks, on SQLite or PostgreSQL. The database itself refuses to change or delete a row."""

import time
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import sqlalchemy as sql

from ivfml.errors import IvfmlError, UsageError, WorkspaceError

FORMAT = 3
EMBEDDED_FILE = "record.db"
REST_SECONDS = 1
SCHEMA = sql.MetaData()


def _table(name: str, *parts: sql.schema.SchemaItem) -> sql.Table:
    return sql.Table(f"ivfml_{name}", SCHEMA, sql.Column("id", sql.Integer, primary_key=True), *parts)


def _text(*names: str) -> list[sql.Column[str]]:
    return [sql.Column(name, sql.Text, nullable=False) for name in names]


FORMATS = _table("formats", sql.Column("format", sql.Integer, nullable=False))
DECISIONS = _table(
    "decisions",
    *_text("clinic", "family"),
    sql.Column("number", sql.Integer, nullable=False),
    sql.Column("champion", sql.Integer),
    *_text("body"),
    sql.UniqueConstraint("clinic", "family", "number"),
)
VERSIONS = _table(
    "versions",
    *_text("clinic", "family"),
    sql.Column("version", sql.Integer, nullable=False),
    *_text("fingerprint", "result", "params", "report", "model"),
    sql.UniqueConstraint("clinic", "family", "version"),
    sql.UniqueConstraint("clinic", "family", "fingerprint"),
)
# Results, checks of exports and monitoring: each kind has a subject, whose latest note is the current one.
NOTES = _table(
    "notes",
    *_text("kind", "clinic", "family", "key", "body"),
    sql.Index("ivfml_notes_by_subject", "kind", "clinic", "family", "key"),
)
# How far through the decisions each target, MLflow or the webhook, has been told.
TOLD = _table("mirrored", *_text("target"), sql.Column("decision", sql.Integer, nullable=False))


def _append_only(table: sql.Table, dialect: str) -> list[str]:
    """The statements that make the database refuse to change or delete the table's rows."""
    why = "'the promotion record is append-only'"
    if dialect == "postgresql":
        return [
            "CREATE OR REPLACE FUNCTION ivfml_append_only() RETURNS trigger LANGUAGE plpgsql AS "
            f"$$ BEGIN RAISE EXCEPTION {why}; END $$",
            f"CREATE OR REPLACE TRIGGER append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON {table} "
            "EXECUTE FUNCTION ivfml_append_only()",
        ]
    # REPLACE deletes the row in its way without firing the trigger on DELETE.
    keys = [each for each in table.constraints if isinstance(each, sql.PrimaryKeyConstraint | sql.UniqueConstraint)]
    same = sorted(" AND ".join(f"{column.name} = NEW.{column.name}" for column in key) for key in keys)
    taken = " OR ".join(f"EXISTS (SELECT 1 FROM {table} WHERE {each})" for each in same)
    return [
        f"CREATE TRIGGER IF NOT EXISTS {table}_no_{change} BEFORE {change} ON {table} {when} "
        f"BEGIN SELECT RAISE(ABORT, {why}); END"
        for name, change, when in (
            ("update", "UPDATE", ""),
            ("delete", "DELETE", ""),
            ("replace", "INSERT", f"WHEN {taken}"),
        )
    ]


class RecordUnavailableError(WorkspaceError):
    """The record's database is down, full or damaged."""


class BusyError(IvfmlError):
    """Raised by a `waiting` callback that would rather not wait."""


class Database:
    def __init__(
        self,
        url: str | None,
        state: Path,
        patience: int | None = None,
        on_write: Callable[[int], None] = lambda _: None,
    ) -> None:
        """`patience` is how many seconds a statement waits for a locked table, where someone waits for the answer.

        `on_write` is told the record's `position` after each write.
        """
        self._state, self.on_write = state, on_write
        self.engine = _engine(url, state, patience)
        sql.event.listen(self.engine, "handle_error", _explain)
        if patience:
            _rest_after_failure(self.engine)
        written, tables = self._contents()
        if written and written > FORMAT:
            raise WorkspaceError(
                f"The promotion record has format {written}, and this ivfml knows format {FORMAT}. Upgrade ivfml."
            )
        if written is None or not tables >= SCHEMA.tables.keys():
            self._create(new=written is None)

    @contextmanager
    def writing(self) -> Iterator[sql.Connection]:
        """One transaction. Rows of an earlier format are valid in this one, so the first only marks the change."""
        with self.engine.begin() as connection:
            if connection.dialect.name == "sqlite":
                # An earlier release made fewer triggers.
                _guard(connection)
            if connection.execute(sql.select(sql.func.max(FORMATS.c.format))).scalar_one() < FORMAT:
                connection.execute(FORMATS.insert().values(format=FORMAT))
            yield connection
        self.on_write(self.position())

    def position(self) -> int:
        """It grows with every decision and note, and is 0 for an empty record."""
        last = [sql.select(sql.func.max(table.c.id)).scalar_subquery() for table in (DECISIONS, NOTES)]
        with self.engine.connect() as connection:
            return sum(each or 0 for each in connection.execute(sql.select(*last)).one())

    @contextmanager
    def lock(self, name: str, waiting: Callable[[], None] = lambda: None) -> Iterator[None]:
        """Exclude other threads, processes and (on PostgreSQL) machines. A holder that dies lets go."""
        if self.engine.dialect.name == "sqlite":
            from filelock import FileLock, Timeout

            lock = FileLock(self._state / f"{name}.lock")
            try:
                lock.acquire(blocking=False)
            except Timeout:
                waiting()
                lock.acquire()
            try:
                yield
            finally:
                lock.release()
            return
        key = zlib.crc32(f"ivfml {name}".encode())
        with self.engine.connect().execution_options(isolation_level="AUTOCOMMIT") as connection:
            # Out of the pool, so that closing it ends the session and with it the lock.
            connection.detach()
            if not connection.scalar(sql.select(sql.func.pg_try_advisory_lock(key))):
                waiting()
                connection.execute(sql.select(sql.func.pg_advisory_lock(key)))
            yield

    def _contents(self) -> tuple[int | None, set[str]]:
        """The format, and the names of the tables."""
        with self.engine.connect() as connection:
            tables = set(sql.inspect(connection).get_table_names())
            latest = sql.select(sql.func.max(FORMATS.c.format))
            return connection.scalar(latest) if FORMATS.name in tables else None, tables

    def _create(self, *, new: bool) -> None:
        """Every step can be repeated and the format comes last, so a kill half-way does no harm.

        An earlier release's record gains the tables that it lacks. Empty, they do not change its format.
        """
        with self.lock("create"), self.engine.begin() as connection:
            SCHEMA.create_all(connection)
            _guard(connection)
            if new:
                connection.execute(FORMATS.insert().values(format=FORMAT))


def _guard(connection: sql.Connection) -> None:
    for table in SCHEMA.tables.values():
        for statement in _append_only(table, connection.dialect.name):
            connection.exec_driver_sql(statement)


def _engine(url: str | None, state: Path, patience: int | None) -> sql.Engine:
    if url is None:
        embedded = sql.URL.create("sqlite", database=str(state / EMBEDDED_FILE))
        return sql.create_engine(
            embedded, connect_args={"timeout": patience or 60}, hide_parameters=True, max_overflow=-1
        )
    if not url.startswith("postgresql"):
        raise UsageError("record_url must be a PostgreSQL URL, such as postgresql+psycopg://ivfml@host/ivfml.")
    try:
        engine = sql.create_engine(
            url, connect_args={"connect_timeout": patience or 10}, hide_parameters=True, pool_pre_ping=True
        )
    except ImportError:
        raise UsageError("A record on PostgreSQL needs the team extra: pip install 'ivfml[team]'.") from None

    @sql.event.listens_for(engine, "connect")
    def limit_waiting(connection: Any, _: object) -> None:
        if patience:
            connection.cursor().execute(f"SET lock_timeout = '{patience}s'")
            connection.commit()

    return engine


def _rest_after_failure(engine: sql.Engine) -> None:
    """Requests that queued behind one that waited in vain fail at once, instead of waiting in turn."""
    until = 0.0

    @sql.event.listens_for(engine, "handle_error")
    def rest(context: sql.engine.ExceptionContext) -> None:
        nonlocal until
        if _explain(context):
            until = time.monotonic() + REST_SECONDS

    @sql.event.listens_for(engine, "do_connect")
    @sql.event.listens_for(engine, "before_execute")
    def refuse(*_: object) -> None:
        if time.monotonic() < until:
            raise RecordUnavailableError("The promotion record failed a moment ago.")


def _explain(context: sql.engine.ExceptionContext) -> Exception | None:
    if context.is_pre_ping or type(context.sqlalchemy_exception) not in (
        sql.exc.OperationalError,
        sql.exc.DatabaseError,
    ):
        return None
    cause = str(context.original_exception).partition("\n")[0]
    return RecordUnavailableError(f"The promotion record cannot be used just now: {cause}")
