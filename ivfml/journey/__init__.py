"""One model of a patient's whole treatment, from which every family but `ectopic` takes its answer.

docs/methods/journey.md explains it. `terms` and `stages` say what is fitted, `records` and `fitting` fit it, and
`chain` sums over the stages that are still to come.
"""
