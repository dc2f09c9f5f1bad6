"""A small simulated network, pooled once."""

from functools import cache

from ivfml.families.cohort import prepare
from ivfml.models.options import Options
from ivfml.promotion.policy import policy_for
from ivfml.simulate.network import random_network
from ivfml.training.external import pool_of
from ivfml.training.job import Job

FAMILIES = ("multi_cycle", "transfer", "pre_treatment", "oocyte_yield")
OPTIONS = Options(folds=2)


@cache
def exports():
    return {name: prepare(each.export()) for name, each in random_network([700, 700, 900, 900, 1200], 4).items()}


@cache
def pool():
    return pool_of(exports(), FAMILIES, OPTIONS)


def job(family, export, **more):
    network = pool().network("own")
    return Job("own", family, export, OPTIONS, policy_for(family), network=network, for_readers=False, **more)
