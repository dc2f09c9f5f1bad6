"""The accounts' tables. A name carries the format's version, and those that begin with `web_` go into a back-up."""

import sqlalchemy as sql

TABLES = sql.MetaData()
ACCOUNTS = sql.Table(
    "web_accounts_v1",
    TABLES,
    sql.Column("name", sql.String, primary_key=True),
    sql.Column("kind", sql.String, nullable=False),
    sql.Column("role", sql.String, nullable=False),
    sql.Column("clinics", sql.JSON),
    sql.Column("password", sql.String),
)
KEYS = sql.Table(
    "web_keys_v1",
    TABLES,
    sql.Column("digest", sql.String, primary_key=True),
    sql.Column("account", sql.String, sql.ForeignKey(ACCOUNTS.c.name), nullable=False),
    sql.Column("purpose", sql.String, nullable=False),
    sql.Column("expires", sql.Double),
)
# When each user last signed in.
VISITS = sql.Table(
    "web_visits_v1",
    TABLES,
    sql.Column("account", sql.String, sql.ForeignKey(ACCOUNTS.c.name), primary_key=True),
    sql.Column("at", sql.Double, nullable=False),
)
# The users whom the provider vouches for, with the groups that it last gave them.
IDENTITIES = sql.Table(
    "web_identities_v1",
    TABLES,
    sql.Column("account", sql.String, sql.ForeignKey(ACCOUNTS.c.name), primary_key=True),
    sql.Column("subject", sql.String, nullable=False, unique=True),
    sql.Column("groups", sql.JSON, nullable=False),
)
# At most one row.
PROVIDER = sql.Table(
    "web_provider_v1",
    TABLES,
    sql.Column("slot", sql.String, primary_key=True),
    sql.Column("settings", sql.String, nullable=False),
)
# Recent wrong passwords. A name is hashed, because people type their password in its place.
TRIES = sql.Table(
    "server_tries_v1",
    TABLES,
    sql.Column("id", sql.Integer, primary_key=True),
    sql.Column("name", sql.String, nullable=False),
    sql.Column("expires", sql.Double, nullable=False),
)
HELD = sql.Table(
    "server_held_v1",
    TABLES,
    sql.Column("id", sql.Integer, primary_key=True),
    sql.Column("account", sql.String, nullable=False),
    sql.Column("browser", sql.String, nullable=False),
    sql.Column("sealed", sql.String, nullable=False),
    sql.Column("expires", sql.Double, nullable=False),
)


def lock_account(database: sql.Connection, name: str) -> bool:
    """Make other changes to an account wait for this transaction. Returns whether the account exists."""
    return bool(database.execute(ACCOUNTS.update().where(ACCOUNTS.c.name == name).values(name=name)).rowcount)


def delete_account(database: sql.Connection, name: str) -> None:
    lock_account(database, name)
    for table in (KEYS, VISITS, IDENTITIES, HELD):
        database.execute(table.delete().where(table.c.account == name))
    database.execute(ACCOUNTS.delete().where(ACCOUNTS.c.name == name))
