"""The questions that are asked of the journey, and the stages that each needs."""

from collections.abc import Collection
from enum import StrEnum

from ivfml.errors import NotApplicableError


class Question(StrEnum):
    EGGS = "eggs"
    EMBRYOS = "embryos"
    EUPLOID = "euploid"
    TRANSFER = "transfer"
    EMBRYOS_KNOWN = "embryos_known"
    RETRIEVAL = "retrieval"
    NEXT_RETRIEVAL = "next_retrieval"


ASKS = {
    Question.EGGS: "the number of eggs",
    Question.EMBRYOS: "the number of embryos",
    Question.EUPLOID: "the number of euploid embryos",
    Question.TRANSFER: "a birth from one transfer",
    Question.RETRIEVAL: "a birth from a whole retrieval",
}
_OUTCOMES, _PRACTICE = ("loss", "implantation"), ("fresh", "number", "going_on")
_SHOWN_BY = {
    "eggs": "exact counts of oocytes in nine retrievals of ten",
    "embryos": "exact counts of oocytes and of embryos_frozen in nine retrievals of ten",
    "embryos_alone": "exact counts of embryos_frozen in nine retrievals of ten",
    "euploid": "exact counts of embryos_euploid in nine tested retrievals of ten",
    **dict.fromkeys(_OUTCOMES, "the outcomes of transfers"),
    **dict.fromkeys(_PRACTICE, "frozen transfers that can be tied to their retrievals"),
}


def stages_for(question: Question, shown: Collection[str], needs: Collection[str] = ()) -> list[str]:
    """In the order in which they are fitted. Raises `NotApplicableError` where the export does not show one."""
    harvest = ["eggs", "embryos"] if "eggs" in shown else ["embryos_alone"]
    harvest += ["euploid"] * ("euploid" in shown or question is Question.EUPLOID)
    match question:
        case Question.EGGS:
            stages = ["eggs"]
        case Question.EMBRYOS | Question.EUPLOID:
            stages = harvest
        case Question.TRANSFER:
            stages = [*_OUTCOMES]
        case _:
            stages = [*harvest, *_OUTCOMES, *_PRACTICE]
    if missing := [name for name in (*stages, *needs) if name not in shown]:
        raise NotApplicableError(f"It needs {_SHOWN_BY[missing[0]]}.")
    return stages
