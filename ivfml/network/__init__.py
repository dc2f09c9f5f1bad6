"""What clinics teach each other without moving a row. docs/methods/network.md explains it.

`summary` is what a clinic hands over, `summarising` makes it, and `pooling` turns the others' into one clinic's prior.
"""
