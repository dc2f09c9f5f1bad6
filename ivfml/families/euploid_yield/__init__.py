"""The number of euploid embryos from a retrieval with genetic testing. See docs/methods/families.md."""

from ivfml.families.entry import Entry, Topic

ENTRY = Entry(
    title="Euploid embryos",
    order=16,
    on_request=True,
    topic=Topic(
        path="testing",
        title="Genetic testing",
        question="How likely is a retrieval to give at least one embryo with the usual number of chromosomes?",
        supposes=("pgt",),
        needs="retrievals with genetic testing, each with its number of euploid embryos",
    ),
)
