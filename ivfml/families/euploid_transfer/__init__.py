"""A birth from the transfer of one euploid embryo. See docs/methods/families.md."""

from ivfml.families.entry import Entry, Topic

ENTRY = Entry(
    title="A euploid embryo",
    order=62,
    on_request=True,
    topic=Topic(
        path="euploid-transfer",
        title="A euploid embryo",
        question="What is the chance of a baby from one embryo that testing found euploid?",
        event="a baby",
        outcome="have a baby from the transfer of one euploid embryo",
        labels={"euploid_transferred": "Found euploid"},
        supposes=("pgt", "euploid_transferred", "embryos_transferred"),
        needs="single transfers in which the embryo is marked as euploid",
    ),
)
