"""A simulated clinic's cycles as a record system would hold them, in six tables."""

import numpy as np
import pandas as pd

PHONE = "ZQXPHONE"
PMOL_FROM = pd.Timestamp("2022-01-01")
_GRADES = np.array(["4AA", "4AB", "3BB", "3BC", "4CC"])


def _days(count: object) -> pd.TimedeltaIndex:
    return pd.to_timedelta(count, unit="D")


def six_tables(flat: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """From a native table. AMH changes its unit, and each retrieval has a later AMH that no cycle may be given."""
    flat = flat.assign(**{name: pd.to_datetime(flat[name]) for name in ("cycle_date", "transfer_date")})
    first, made = flat.drop_duplicates("patient_id"), flat[flat["cycle_type"] == "fresh"]
    put = flat[flat["embryos_transferred"] > 0]
    put = put.assign(transfer=put.index + 5000)
    ended = put[put["pregnancy"].notna() & (put["pregnancy"] != "")]
    born = first["cycle_date"] - _days((first["age"].astype(float) * 365.25).round())
    cycles = {"cycle_id": "CycleID", "patient_id": "PatientID", "cycle_date": "StartDate", "cycle_type": "CycleType"}
    cycles |= {"donor_eggs": "DonorEggs", "oocyte_age": "EggAge", "pgt": "PGT", "oocytes": "EggsRetrieved"}
    cycles |= {"fertilized": "TwoPN"}
    transfers = {"transfer": "TransferID", "cycle_id": "CycleID", "transfer_date": "TransferDate"}
    transfers |= {"endometrium_mm": "Endo"}
    outcomes = {"transfer": "TransferID", "pregnancy": "Result", "heartbeats": "FH", "live_births": "LiveBorn"}
    patients = {"PatientID": first["patient_id"], "DOB": born, "Phone": PHONE + first.index.to_series().astype(str)}
    return {
        "patients": pd.DataFrame(patients | {"PrimaryDx": first["diagnosis"], "BMI": first["bmi"]}),
        "cycles": flat[list(cycles)].rename(columns=cycles),
        "transfers": put[list(transfers)].rename(columns=transfers),
        "outcomes": ended[list(outcomes)].rename(columns=outcomes),
        "embryos": _embryos(made, put),
        "labs": _labs(made, put),
    }


def _embryos(made: pd.DataFrame, put: pd.DataFrame) -> pd.DataFrame:
    origin = put["source_cycle_id"].mask(put["cycle_type"] == "fresh", put["cycle_id"])
    parts = []
    for place in range(1, int(put["embryos_transferred"].max()) + 1):
        columns = {"OriginCycleID": origin, "TransferCycleID": put["cycle_id"], "Grade": put[f"embryo{place}_grade"]}
        rows = pd.DataFrame(columns | {"Day": put["embryo_day"], "Fate": "Transferred"})
        parts.append(rows[put["embryos_transferred"] >= place])
    thawed = put["embryos_transferred"][put["cycle_type"] == "frozen"].groupby(origin).sum()
    frozen = made["embryos_frozen"].fillna(0)
    stored = (frozen - made["cycle_id"].map(thawed).fillna(0)).clip(lower=0).astype(int)
    discarded = (made["fertilized"].fillna(0) - frozen - made["embryos_transferred"]).clip(lower=0).astype(int)
    kept = made["cycle_id"].repeat(stored)
    graded = {"Grade": _GRADES[kept.index % len(_GRADES)], "Day": pd.array([5] * len(kept), "Int64")}
    parts.append(pd.DataFrame({"OriginCycleID": kept, **graded, "Fate": "In storage"}))
    parts.append(pd.DataFrame({"OriginCycleID": made["cycle_id"].repeat(discarded), "Fate": "Discarded"}))
    return pd.concat(parts, ignore_index=True).reset_index(names="EmbryoID")


def _labs(made: pd.DataFrame, put: pd.DataFrame) -> pd.DataFrame:
    def results(rows: pd.DataFrame, day: pd.Series, test: str, values: pd.Series, unit: object) -> pd.DataFrame:
        columns = {"PatientID": rows["patient_id"], "SampleDate": day, "Test": test, "Result": values.astype("str")}
        return pd.DataFrame(columns | {"Unit": unit})[values.notna() & (values != "")]

    start, amh, pmol = made["cycle_date"], made["amh"].astype(float), made["cycle_date"] >= PMOL_FROM
    amh, unit = amh.mask(pmol, (amh * 7.14).round(2)), np.where(pmol, "pmol/L", "ng/mL")
    parts = [
        results(made, start - _days(5), "AMH", amh, unit),
        results(made, start + _days(10), "AMH", (amh * 0.4).round(2), unit),
        results(made, start - _days(5), "FSH", made["fsh"], "IU/L"),
        results(put, put["transfer_date"] + _days(14), "P4", put["endometrium_mm"], "ng/mL"),
    ]
    for day in (14, 21):
        parts.append(results(put, put["transfer_date"] + _days(day), "HCG", put[f"hcg{day}"], "IU/L"))
    return pd.concat(parts, ignore_index=True)
