"""One simulated clinic as several record systems, in folders and databases."""

import os
import time
from datetime import date
from functools import cache

import numpy as np
import pandas as pd
from sqlalchemy import create_engine

from benchmarks.record_system import six_tables
from ivfml.operations.exports import reading
from ivfml.operations.opening import OpenWorkspace
from ivfml.simulate.clinic import Clinic, simulate
from ivfml.workspace.snapshot import Snapshot

AS_OF = date(2025, 6, 30)
OUTCOMES = ["embryos_transferred", "pregnancy", "heartbeats", "live_births"]
CORE = ["cycle_date", "cycle_type", "transfer_date", "oocytes", *OUTCOMES]
GRADED = ["embryo_day", "embryo1_grade", "embryo2_grade"]


@cache
def _history(patients):
    return simulate(Clinic("meadow", patients), seed=3)


def flat(as_of=AS_OF, patients=400):
    return _history(patients).table(as_of)


def truth(as_of=AS_OF):
    return _history(400).export(as_of).cycles


def tables(as_of=AS_OF, patients=400):
    return six_tables(flat(as_of, patients))


def age(path, seconds=10):
    os.utime(path, (time.time() - seconds,) * 2)


def drop(folder, found, **options):
    folder.mkdir(exist_ok=True)
    for name, table in found.items():
        table.to_csv(folder / f"{name}.csv", index=False, **{"date_format": "%d/%m/%Y"} | options)
        age(folder / f"{name}.csv")
    return folder


def load(url, found):
    engine = create_engine(url)
    with engine.begin() as connection:
        for name, table in found.items():
            table.to_sql(name, connection, index=False, if_exists="replace")
    engine.dispose()
    return url


def confirmed(draft):
    """The draft with each of its guesses accepted."""
    lines = draft.splitlines()
    guesses = {at + 1 for at, line in enumerate(lines) if "# UNSURE" in line}
    return "\n".join(line.replace("# ", "", 1) if at in guesses else line for at, line in enumerate(lines)) + "\n"


def cycles(workspace, clinic="meadow"):
    opened = OpenWorkspace.open(workspace.root, catch_up=False)
    return reading.unchecked(opened.store, Snapshot.at(workspace.root).exports[clinic]).cycles


def assert_same(found, expected, columns):
    assert sorted(found["cycle_id"]) == sorted(expected["cycle_id"])
    found, expected = (each.set_index("cycle_id").sort_index() for each in (found, expected))
    for name in columns:
        if expected[name].dtype == float:
            within = {"age": 0.11, "amh": 0.002}.get(name, 1e-9)
            np.testing.assert_allclose(found[name], expected[name], atol=within, err_msg=name)
        else:
            pd.testing.assert_series_equal(found[name], expected[name])


def german():
    """Other names throughout, whole numbers for keys, no table of embryos, and results side by side."""
    own, rows = tables(), flat()
    patient, cycle = (pd.Series(range(1, len(ids) + 1), ids) for ids in (rows["patient_id"].unique(), rows["cycle_id"]))
    put = rows.loc[own["transfers"].index]
    words = {"none": "negativ", "biochemical": "biochemisch", "ectopic": "EUG", "intrauterine": "klinisch"}
    labs = own["labs"][own["labs"]["Test"].isin(["AMH", "FSH"])]
    labs = labs.assign(
        Result=labs["Result"].astype(float) * np.where(labs["Test"] + labs["Unit"] == "AMHng/mL", 7.14, 1)
    )
    wide = labs.pivot_table("Result", ["PatientID", "SampleDate"], "Test").round(2).reset_index()
    found = {
        "Patientin": {
            "id": own["patients"]["PatientID"].map(patient),
            "Nachname": own["patients"]["Phone"],
            "Geburtsdatum": own["patients"]["DOB"],
        },
        "Behandlung": {
            "id": rows["cycle_id"].map(cycle),
            "pat_nr": rows["patient_id"].map(patient),
            "Beginn": own["cycles"]["StartDate"],
            "Art": rows["cycle_type"].map({"fresh": "Frisch", "frozen": "Kryo"}),
            "Ursprung_Zyklus_Nr": rows["source_cycle_id"].map(cycle).astype("Int64"),
            "Eizellen": rows["oocytes"],
        },
        "ET": {
            "id": pd.Series(range(1, len(put) + 1), put.index),
            "behandlung_id": put["cycle_id"].map(cycle),
            "Datum": own["transfers"]["TransferDate"],
            "Anzahl": put["embryos_transferred"],
            "Tag": put["embryo_day"],
            "Ausgang": put["pregnancy"].map(words),
            "Herzaktionen": put["heartbeats"],
            "Lebendgeborene": put["live_births"].mask(put["pregnancy"] == "none"),
        },
        "Labor": {
            "pat_nr": wide["PatientID"].map(patient),
            "Abnahmedatum": wide["SampleDate"],
            "AMH (pmol/l)": wide["AMH"],
            "FSH": wide["FSH"],
        },
    }
    return {name: pd.DataFrame(columns) for name, columns in found.items()}, cycle.astype(str)


def prefixed():
    """Embryos that point to their transfer, with test results, and keys that one table spells in small letters."""
    own = tables()
    transfer = own["transfers"].set_index("CycleID")["TransferID"]
    embryos = own["embryos"].assign(TransferCycleID=own["embryos"]["TransferCycleID"].map(transfer).astype("Int64"))
    embryos["Fate"] = embryos["Fate"].map({"Transferred": "ET", "In storage": "Vitrified", "Discarded": "Arrested"})
    embryos["biopsy"] = np.where(
        embryos["Fate"] == "Vitrified", np.where(embryos.index % 2, "Normal", "Abnormal"), None
    )
    labs = own["labs"].assign(PatientID=own["labs"]["PatientID"].str.lower())
    labs["Test"] = labs["Test"].replace({"AMH": "Anti-Mullerian hormone", "HCG": "Serum beta-hCG"})
    headers = {
        "tblClient": (own["patients"], "MRN birth_date mobile cause bmi"),
        "tblTreatment": (own["cycles"], "tx_ref MRN started_on kind egg_donation egg_age pgt_a num_eggs 2PN"),
        "tblEmbryoTransfer": (own["transfers"], "et_key treatment performed lining_mm"),
        "tblPregnancy": (own["outcomes"], "et_key finding fetal_hearts babies"),
        "tblEmbryo": (embryos, "embryo_no from_tx_ref et_key morph culture_day disposition biopsy"),
        "tblObservation": (labs, "chart drawn analyte value uom"),
    }
    return {name: table.set_axis(names.split(), axis=1) for name, (table, names) in headers.items()}
