"""Habits of record-keeping. They change what a simulated clinic's export says, and nothing of what happened."""

from datetime import date

from ivfml.simulate.design import OUTCOMES, Unentered


def habits_of_record_keeping(day: date) -> dict[str, Unentered]:
    """Common habits, by name, each beginning on `day`."""
    scans, births = ("heartbeats",), ("live_births",)
    return {
        "late_entry": Unentered(first=day, days_late=(0, 240)),
        "late_entry_over_zero_heartbeats": Unentered(zeros=scans, first=day, days_late=(0, 240)),
        "late_entry_over_zeros": Unentered(zeros=OUTCOMES, first=day, days_late=(0, 240)),
        "good_news_late": Unentered(first=day, days_late=(60, 365), good_news_only=True),
        "births_late_over_zeros": Unentered(births, births, first=day, days_late=(0, 365)),
        "zero_tests": Unentered(("hcg14",), ("hcg14",), first=day),
        "zero_pregnancies": Unentered(("pregnancy",), ("pregnancy",), first=day),
        "zero_heartbeats": Unentered(scans, scans, first=day),
        "zero_births": Unentered(births, births, first=day),
        "zero_outcomes": Unentered(zeros=OUTCOMES, first=day),
        "zero_outcomes_of_frozen_cycles": Unentered(zeros=OUTCOMES, first=day, cycle_type="frozen"),
        "zero_embryos_frozen": Unentered(("embryos_frozen",), ("embryos_frozen",), first=day),
        "births_elsewhere": Unentered(births, births, first=day, share=0.5),
        "some_births_never_entered": Unentered(births, first=day, share=0.25, good_news_only=True),
        "outcomes_elsewhere": Unentered(zeros=("heartbeats", "live_births"), first=day, share=0.35),
        "heartbeats_stop": Unentered(scans, first=day),
        "early_signs_stop": Unentered(OUTCOMES[:-1], first=day),
        "births_stop": Unentered(births, first=day),
    }
