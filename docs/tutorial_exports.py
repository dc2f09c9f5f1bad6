"""Write the simulated exports of docs/tutorial.md into a new folder: `python docs/tutorial_exports.py FOLDER`."""

import sys
from datetime import date
from pathlib import Path

import pandas as pd

from ivfml.simulate.clinic import Clinic, simulate

MAY, JUNE = date(2026, 5, 31), date(2026, 6, 30)
NEW_COUNTING = "2026-01-01"
HEADERS = {
    "patient_id": "Pat-Nr",
    "cycle_id": "Zyklus-Nr",
    "source_cycle_id": "Ursprungszyklus",
    "cycle_date": "Zyklusbeginn",
    "cycle_type": "Zyklusart",
    "age": "Alter",
    "oocyte_age": "Eizellalter",
    "amh": "AMH (pmol/l)",
    "donor_eggs": "Eizellspende",
    "oocytes": "Eizellen",
    "embryos_transferred": "ET",
    "live_births": "Lebendgeborene",
}
LABORATORY = {
    "fertilized": "Befruchtet",
    "eight_cell_embryos": "Achtzeller",
    "blastocysts": "Blastozysten",
    "embryo_day": "Kulturtag",
}


def save_as_alder_does(cycles: pd.DataFrame, headers: dict[str, str], path: Path) -> None:
    cycles = cycles.assign(
        amh=(cycles["amh"] * 7.14).round(1),
        cycle_type=cycles["cycle_type"].replace({"fresh": "Frisch", "frozen": "Kryo"}),
        donor_eggs=cycles["donor_eggs"].replace({"yes": "Ja", "no": "Nein"}),
    )
    cycles[list(headers)].rename(columns=headers).to_csv(
        path, index=False, sep=";", decimal=",", date_format="%d.%m.%Y"
    )


def write(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    alder = simulate(Clinic("alder", patients=4000, dirty=0.002), seed=1)
    save_as_alder_does(alder.table(MAY), HEADERS, folder / "alder-may.csv")

    # The laboratory has begun to count every fertilized oocyte as an eight-cell embryo.
    june = alder.table(JUNE)
    june.loc[june["cycle_date"] >= NEW_COUNTING, "eight_cell_embryos"] = june["fertilized"]
    save_as_alder_does(june, HEADERS | LABORATORY, folder / "alder-june.csv")

    birch = simulate(Clinic("birch", patients=100), seed=2)
    birch.table(MAY).to_csv(folder / "birch-may.csv", index=False)


if __name__ == "__main__":
    write(Path(sys.argv[1]))
