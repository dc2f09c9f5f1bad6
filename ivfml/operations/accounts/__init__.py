"""Who may use the server: named users and tokens, each with a role and a set of clinics.

They live in the record's database, outside git, so a team's servers share them. Only hashes are stored. Every request
looks its key up afresh, so changing or removing an account takes effect at once.
"""

from ivfml.operations.accounts.account import Account
from ivfml.operations.accounts.keys import Purpose
from ivfml.operations.accounts.store import Accounts

__all__ = ["Account", "Accounts", "Purpose"]
