"""The commands, the Python API, the pages and the HTTP API, at two sizes and on the UK register.

    python -m benchmarks.commands [--data clinic tenfold register]

The last needs ../shared.
"""

import argparse
import html
import re
import statistics
import subprocess
import sys
import timeit
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx
import numpy as np
import pandas as pd

from benchmarks.deliveries import month_by_month
from benchmarks.serving import serving
from benchmarks.timing import REGISTER, ivfml, print_table
from ivfml import Workspace
from ivfml.simulate.clinic import Clinic, simulate

Exports = dict[str, tuple[Path, list[str]]]
AS_OF = "2026-06-30"
PATIENT = {
    "cycle_type": "fresh",
    "age": 34,
    "amh": 2.5,
    "afc": 14,
    "oocytes": 11,
    "fertilized": 7,
    "blastocysts": 3,
    "embryos_frozen": 2,
    "embryo_day": 5,
    "embryos_transferred": 1,
    "bmi": 24,
    "diagnosis": "male",
    "previous_cycles": 0,
    "embryo1_grade": "4AB",
    "embryo2_grade": "4BB",
    "hcg14": 800,
    "hcg21": 14000,
}


def simulated(folder: Path, patients: int) -> Exports:
    """A clinic, and a neighbour of a fifth of its size to compare it with."""
    for seed, (name, size) in enumerate({"main": patients, "neighbour": patients // 5}.items(), 10):
        simulate(Clinic(name, size), seed=seed).table().to_csv(folder / f"{name}.csv", index=False)
    return {name: (folder / f"{name}.csv", ["--as-of", AS_OF]) for name in ("main", "neighbour")}


DATA: dict[str, Callable[[Path], Exports]] = {
    "clinic": partial(simulated, patients=7_600),
    "tenfold": partial(simulated, patients=76_000),
    "register": lambda folder: {"uk": (REGISTER, ["--layout", "hfea"])},
}


def commands(folder: Path, exports: Exports) -> Iterator[tuple[str, object]]:
    root = folder / "workspace"
    (clinic, (file, options)), *others = exports.items()
    yield "`init`", ivfml(folder, "init", root)
    yield "`check`", ivfml(folder, "check", file, *options)
    # The register has no ids, and so takes neither deliveries nor erasures.
    if others:
        behind, delivery = month_by_month(file, AS_OF, 1, folder)
        yield "`add`", ivfml(root, "add", clinic, behind.file, "--as-of", behind.as_of)
        yield "`add --update`, a month", ivfml(root, "add", clinic, delivery.file, "--update", *options)
    else:
        yield "`add`", ivfml(root, "add", clinic, file, *options)
    for other, (path, more) in others:
        ivfml(root, "add", other, path, *more)
    yield "`retrain`", ivfml(root, "retrain")
    yield "`retrain`, nothing changed", ivfml(root, "retrain")

    model = clinic, "live_birth"
    random = np.random.default_rng(0)
    chance = random.uniform(0.05, 0.6, len(pd.read_csv(file, usecols=[0])))
    pd.DataFrame({"y": (random.random(len(chance)) < chance).astype(int), "p": chance}).to_csv(folder / "p.csv")
    for name, arguments in {
        "`status`": ["status"],
        "`quality`": ["quality", clinic],
        "`predict`, the export's rows": ["predict", *model, file],
        "`monitor`": ["monitor"],
        "`indicators`": ["indicators", clinic],
        **({"`compare`": ["compare"]} if others else {}),
        **({"`replay` of `transfer`": ["replay", clinic, "--family", "transfer"]} if others else {}),
        "`analyse`": ["analyse", clinic],
        "`validate`": ["validate", folder / "p.csv", "--outcome", "y", "--prediction", "p"],
        "`review`": ["review", *model],
        "`reject`": ["reject", *model, "--version", 1, "--reason", "A benchmark"],
        "`approve`": ["approve", *model, "--version", 1, "--override", "--reason", "A benchmark"],
        "`history`": ["history"],
        "`doctor`": ["doctor"],
    }.items():
        yield name, ivfml(root, *arguments)
    yield from in_python(root, *model, file)
    yield from routes(root, *model)
    if others:
        patient = pd.read_csv(file, usecols=["patient_id"], nrows=1).iloc[0, 0]
        yield "`erase`", ivfml(root, "erase", clinic, patient, "--reason", "A benchmark", "--yes")


def in_python(root: Path, clinic: str, family: str, file: Path) -> Iterator[tuple[str, object]]:
    workspace, table = Workspace.open(root), pd.read_csv(file, low_memory=False)
    calls = {
        "`status`": workspace.status,
        "`model`": partial(workspace.model, clinic, family),
        "`cohort`": partial(workspace.cohort, clinic, family),
        "`predict`, one row": partial(workspace.predict, clinic, family, pd.DataFrame([PATIENT])),
        "`predict`, the export's rows": partial(workspace.predict, clinic, family, table),
    }
    with warnings.catch_warnings(action="ignore"):
        yield from [(f"Python: {name}", median_time(call, 3)) for name, call in calls.items()]


def median_time(call: Callable[[], object], repeats: int) -> str:
    return f"{1000 * statistics.median(timeit.repeat(call, repeat=repeats, number=1)):,.0f} ms"


def routes(root: Path, clinic: str, family: str) -> Iterator[tuple[str, object]]:
    def printed(*arguments: str) -> str:
        command = [sys.executable, "-m", "ivfml", *arguments, "--all-clinics"]
        return subprocess.run(command, cwd=root, check=True, capture_output=True, text=True).stdout

    token = printed("tokens", "add", "software").strip()
    (link,) = re.findall(r"/sign-in\S+", printed("users", "add", "reader"))
    page, api = f"/clinics/{clinic}", f"/api/v1/clinics/{clinic}/models/{family}"
    with (
        serving(root, "ivfml", "serve") as (address, process),
        httpx.Client(base_url=address, transport=httpx.HTTPTransport(retries=8), timeout=60) as client,
    ):
        fields = re.findall(r'name="(csrf_token|key)"[^>]*value="([^"]+)"', client.get(link).text)
        client.post("/sign-in", data=dict(fields))

        def timed(path: str, **sent: object) -> str:
            headers = {"Authorization": f"Bearer {token}"} if path.startswith("/api") else {}
            ask = partial(client.request, "POST" if sent else "GET", path, headers=headers, **sent)
            first = ask()
            return median_time(ask, 7) + f" ({first.status_code})" * (not first.is_success)

        yield from (
            (f"Page `{path}`", timed(path)) for path in ("/", "/models", "/alerts", "/compare", "/reviews", "/history")
        )
        yield from (
            (f"Page: a clinic's {name}", timed(f"{page}/{name}"))
            for name in ("models", "monitoring", "indicators", "quality", "history")
        )
        yield "Page: a model's review", timed(f"{page}/models/{family}")
        yield "Page: its dossier", timed(f"{page}/models/{family}/versions/1/dossier")
        forms = {"": {"stage": "embryos", "r1-outcome": "none", "r1-stored": "4AA,4BB,3BC"}, "/ectopic": {}}
        for path, more in forms.items():
            form = client.get(f"{page}/counselling{path}").text
            if 'name="age"' in form:
                csrf = html.unescape(re.findall(r'name="csrf_token"[^>]*value="([^"]+)"', form)[0])
                sent = PATIENT | more | {"csrf_token": csrf}
                took = timed(f"{page}/counselling{path}", data=sent, follow_redirects=True)
                yield f"Counselling: {path[1:] or 'consultation'}", took
        yield "Counselling: transfer-table", timed(f"{page}/counselling/transfer-table")
        yield "API: status", timed("/api/v1/status")
        yield "API: a model's inputs", timed(api)
        yield "API: one patient", timed(f"{api}/predict", json=PATIENT)
        yield "API: 10,000 patients", timed(f"{api}/predict-batch", json={"patients": [PATIENT] * 10_000})
        yield "`serve`, memory after these", f"{process.memory_info().rss / 1e6:.0f} MB"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", nargs="+", choices=list(DATA), default=list(DATA))
    chosen = parser.parse_args().data
    timings: dict[str, dict[str, object]] = {}
    for name in chosen:
        with TemporaryDirectory() as folder:
            for work, timing in commands(Path(folder), DATA[name](Path(folder))):
                print(f"{name}: {work}: {timing}", file=sys.stderr)
                timings.setdefault(work, {})[name] = timing
    rows = [(work, *(found.get(name, "") for name in chosen)) for work, found in timings.items()]
    print_table(["Work", *map(str.capitalize, chosen)], rows)


if __name__ == "__main__":
    main()
