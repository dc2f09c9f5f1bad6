"""The words of every advice. Each says when she is seen, when to repeat hCG, and which symptoms cannot wait."""

_SYMPTOMS = "Pain in the abdomen, pelvis or shoulder tip, bleeding, dizziness or fainting needs emergency care at once."
_REPEAT = "Repeat hCG in 48 hours, and follow hCG until it is negative or a scan locates the pregnancy."
_REVIEW = "Clinical review within 24 hours"

# By group. Each includes all that the one before it asks for.
FOLLOW_UP = {
    "low risk": (
        f"One scan, 30 days after transfer. Repeat hCG that day unless it shows a pregnancy in the womb. {_SYMPTOMS}"
    ),
    "likely biochemical": (
        "One scan, 30 days after transfer. Repeat hCG in 48 hours, and follow hCG weekly until it is negative: an "
        f"ectopic is not ruled out, and she needs prompt review if it stops falling. {_SYMPTOMS}"
    ),
    "grey zone": (
        f"{_REVIEW}. {_REPEAT} Scan when the clinician decides, but by day 30 after transfer and again by day 37. "
        f"{_SYMPTOMS}"
    ),
    "high risk": f"A scan at once, with clinical review the same day. {_REPEAT} {_SYMPTOMS}",
}
WITHOUT_FIGURE = f"{_REVIEW}, with a scan at once unless hCG is low and falling. {_REPEAT} {_SYMPTOMS}"
UNTIL_CORRECTED = f"Until there is a figure, an ectopic is not ruled out. {WITHOUT_FIGURE}"
IF_NEGATIVE = (
    "Check the result against the laboratory's report. Unless it is confirmed as negative and she has no symptoms, "
    f"arrange clinical review within 24 hours, and repeat hCG in 48 hours. {_SYMPTOMS}"
)
NO_MODEL = (
    "Until a scan locates the pregnancy, an hCG that plateaus, or rises or falls slowly, needs clinical review within "
    f"24 hours. {_REPEAT} {_SYMPTOMS}"
)
