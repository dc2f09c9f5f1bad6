"""A clinic's record system: reading its tables, running a query on them, and drafting that query."""
