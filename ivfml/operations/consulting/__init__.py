"""One patient's whole outlook, from all of a clinic's champions. docs/methods/consultation.md explains it.

`record` reads her once, `panel` asks the champions, and `consult` puts their answers together as an `Outlook`.
"""
