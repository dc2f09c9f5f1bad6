"""The first import of the process that local workers are forked from."""

from ivfml.startup import collect_seldom

collect_seldom()
