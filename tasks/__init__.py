"""Prefect tasks. They pass ids, paths and hashes, never rows."""

from ivfml.offline import go_offline

# On a Dask worker this is the first of our code to run.
go_offline()
