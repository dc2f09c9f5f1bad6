"""However an export was saved, it gives the same clean file or a message that names the cause."""

import gzip
import io
import struct
import zipfile

import pandas as pd
import pytest
import xlwt
from hypothesis import given, settings
from hypothesis import strategies as st

from ivfml.data.accepted import read_export
from ivfml.data.read.source import Source, decode
from ivfml.errors import ExportRefusedError, UsageError
from tests.data.samples import checked, clean, csv, found, refusal, rows, table, workbook

DATES = ["cycle_date", "transfer_date"]
DECIMALS = ["age", "partner_age", "oocyte_age", "bmi", "amh", "fsh", "infertility_years", "endometrium_mm", "hcg14"]


@pytest.fixture(scope="module")
def native():
    frame = table(40)
    frame["patient_id"] = "00" + frame["patient_id"].str[-3:]
    frame.loc[0, "cycle_id"] = frame.loc[frame["source_cycle_id"] == frame["cycle_id"][0], "source_cycle_id"] = "Zoë-1"
    return frame


@pytest.fixture(scope="module")
def expected(native):
    return clean(csv(native))


def change(frame, columns, how):
    return frame.assign(**{name: frame[name].map(lambda cell: cell and how(cell)) for name in columns})


def dated(frame, pattern):
    return csv(change(frame, DATES, lambda cell: f"{pd.Timestamp(cell):{pattern}}"))


def edited(frame, how):
    return "export.csv", how(csv(frame)[1])


def typed(frame):
    frame = pd.read_csv(io.BytesIO(csv(frame)[1]), dtype={"patient_id": str}, parse_dates=DATES)
    return frame.assign(pgt=frame["pgt"] == "yes")


def zipped(*sources):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in sources:
            archive.writestr(name, content)
    return "export.zip", data.getvalue()


def old_workbook(frame):
    book, data = xlwt.Workbook(), io.BytesIO()
    sheet = book.add_sheet("Cycles")
    for row, cells in enumerate([frame.columns, *frame.to_numpy()]):
        for column, cell in enumerate(cells):
            sheet.write(row, column, cell)
    book.save(data)
    return "export.xls", data.getvalue()


def binary_workbook(frame):
    """The fewest records of [MS-XLSB] that hold a sheet of text. No Python library writes the format."""

    def record(kind, body=b""):
        def varint(number):
            return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)

        return varint(kind) + varint(len(body)) + body

    def text(words):
        return struct.pack("<I", len(words)) + words.encode("utf-16-le")

    book = record(131) + record(143) + record(156, struct.pack("<II", 0, 1) + text("rId1") + text("Cycles"))
    book += record(144) + record(157, bytes(26)) + record(132)
    sheet = record(129) + record(148, struct.pack("<4I", 0, len(frame), 0, frame.shape[1] - 1)) + record(145)
    for row, cells in enumerate([frame.columns, *frame.to_numpy()]):
        sheet += record(0, struct.pack("<I", row) + bytes(13))
        sheet += b"".join(record(6, struct.pack("<II", at, 0) + text(cell)) for at, cell in enumerate(cells))
    links = '<Relationships><Relationship Id="rId1" Target="worksheets/sheet1.bin"/></Relationships>'
    root = (
        '<Relationships><Relationship Id="rId1" Target="xl/workbook.bin" Type="http://schemas.openxmlformats.org/'
        'officeDocument/2006/relationships/officeDocument"/></Relationships>'
    )
    return "export.xlsb", zipped(
        ("[Content_Types].xml", "<Types/>"),
        ("_rels/.rels", root),
        ("xl/workbook.bin", book),
        ("xl/_rels/workbook.bin.rels", links),
        ("xl/worksheets/sheet1.bin", sheet + record(146) + record(130)),
    )[1]


SAME = {
    "semicolons and decimal commas": lambda f: csv(change(f, DECIMALS, lambda c: c.replace(".", ",")), sep=";"),
    "quoted decimal commas": lambda f: csv(change(f, DECIMALS, lambda c: c.replace(".", ","))),
    "tabs": lambda f: csv(f, sep="\t"),
    "bars": lambda f: csv(f, sep="|"),
    "everything quoted": lambda f: csv(f, quoting=1),
    "spaces after separators": lambda f: ("export.csv", csv(f, quoting=1)[1].replace(b'","', b'", "')),
    "windows": lambda f: csv(f, encoding="cp1252", lineterminator="\r\n"),
    "old mac line ends": lambda f: csv(f, lineterminator="\r"),
    "byte-order mark": lambda f: csv(f, encoding="utf-8-sig"),
    "utf-16": lambda f: csv(f, encoding="utf-16", sep="\t"),
    "header spelling": lambda f: csv(f.rename(columns=lambda name: f" {name.replace('_', ' ').title()} ")),
    "code spelling": lambda f: csv(change(f, ["diagnosis", "cycle_type"], lambda c: f" {c.upper().replace('_', ' ')}")),
    "grade spelling": lambda f: csv(change(f, ["embryo1_grade"], lambda c: c.swapcase())),
    "yes and no": lambda f: csv(change(f, ["icsi", "pgt"], {"yes": "TRUE", "no": "N"}.get)),
    "missing-value words": lambda f: csv(f.replace("", "NULL")),
    "whole numbers with a point": lambda f: csv(change(f, ["oocytes", "live_births"], lambda c: f"{c}.0")),
    "thousands": lambda f: csv(change(f, ["gonadotropin_iu"], lambda c: f"{float(c):,.0f}")),
    "units in cells": lambda f: csv(change(f, ["amh"], lambda c: f"{c} ng/ml")),
    "titles": lambda f: edited(f, lambda data: b"sep=,\nCycles, by age\n\n" + data),
    "empty rows": lambda f: edited(f, lambda data: data.replace(b"\n", b"\n\n,,,\n  \n", 3) + b"\n\n"),
    "a total": lambda f: edited(f, lambda data: data + b"Total,100\n"),
    "a separator ends each row": lambda f: edited(
        f, lambda data: data.replace(b"\n", b",\n").replace(b",\n", b"\n", 1)
    ),
    "column order and names": lambda f: csv(f[f.columns[::-1]].assign(name='Doe, "J"\nFlat 2')),
    "spaces": lambda f: csv(f, sep=" "),
    "empty lines at the end": lambda f: ("a.csv", csv(f)[1] + b"\n" * 2_000_000),
    "day first": lambda f: dated(f, "%d/%m/%Y"),
    "month first": lambda f: dated(f, "%m/%d/%y"),
    "dotted dates": lambda f: dated(f, "%d.%m.%Y"),
    "month names": lambda f: dated(f, "%d-%b-%y"),
    "long dates": lambda f: dated(f, "%B %d, %Y"),
    "compact dates": lambda f: dated(f, "%Y%m%d"),
    "times": lambda f: dated(f, "%Y-%m-%dT23:30:00+02:00"),
    "serial dates": lambda f: csv(change(f, DATES, lambda c: str((pd.Timestamp(c) - pd.Timestamp(1899, 12, 30)).days))),
    "gzip": lambda f: ("export.csv.gz", gzip.compress(csv(f)[1])),
    "zip": lambda f: zipped(
        csv(f[:50], "1.csv"), csv(f[50:], "2.csv"), ("note.txt", b"Hello"), ("__MACOSX/._1", b"\0")
    ),
    "parquet": lambda f: ("export.parquet", typed(f).astype({"bmi": "float32", "protocol": "category"}).to_parquet()),
    "xlsx": lambda f: workbook(Notes=pd.DataFrame({"About": ["age", "in years"]}), Cycles=typed(f), startrow=3),
    "xlsx of text": lambda f: workbook(Cycles=f),
    "xls": old_workbook,
    "xlsb": binary_workbook,
    "a misleading name": lambda f: csv(f, name="export.xls", sep="\t"),
}


@pytest.mark.parametrize("variant", SAME)
def test_gives_the_same_clean_file(variant, native, expected):
    assert clean(SAME[variant](native)) == expected


def test_the_clean_file_holds_the_right_values_and_reads_back_as_itself(native, expected):
    written = pd.read_csv(io.BytesIO(expected), dtype=str, keep_default_na=False)
    for name in ("patient_id", "cycle_id", "cycle_date", "hcg14", "embryo1_grade", "live_births"):
        assert written[name].tolist() == native[name].tolist()
    assert clean(("clean.csv", expected)) == expected


def test_yearly_files_are_one_export_in_any_order(native, expected):
    files = [csv(part, f"{year}.csv") for year, part in native.groupby(native["cycle_date"].str[:4])]
    assert clean(*files[::-1]) == expected


def test_a_workbook_with_two_likely_sheets_needs_them_named(native, expected):
    book = workbook(Early=native[:50], Late=native[50:])
    with pytest.raises(ExportRefusedError, match=r"sheet: \[Early, Late\]"):
        clean(book)
    assert clean(book, layout="sheet: [early, late]") == expected
    with pytest.raises(ExportRefusedError, match="Did you mean 'Late'"):
        clean(book, layout="sheet: Lates")


def test_dates_that_could_be_either_way_are_refused_until_the_layout_says():
    source = csv(rows({"cycle_date": "01/02/2020"}, {"cycle_date": "03/04/2020"}, sound=0))
    assert "day-first or month-first" in refusal(checked(source))
    assert b"2020-02-01" in clean(source, layout="dates: day_first")
    assert b"2020-01-02" in clean(source, layout="dates: month_first")


@pytest.mark.parametrize(
    ("dates", "cause"),
    [
        (["13/02/2020", "02/13/2020", "01/02/2020"], "day-first or month-first"),
        (
            [f"{13 + n % 15}/{1 + n // 15}/2020" for n in range(90)] + [f"7/{13 + n}/2020" for n in range(3)],
            "are mixed",
        ),
        (["18-01-20", "19-02-21"], "day-first or month-first"),
        ([f"{13 + n}/01/2020" for n in range(6)] + [f"2020-0{n + 1}-01" for n in range(6)], "swapped"),
    ],
)
def test_doubtful_dates_name_their_cause(dates, cause):
    assert cause in refusal(checked(csv(rows(*({"cycle_date": day} for day in dates), sound=0))))


def test_a_stated_order_does_not_hide_dates_in_the_other_but_one_typing_error_is_set_aside():
    def read(*dates):
        cycles = rows(*({"cycle_date": day} for day in ("13/01/2020", *dates)), sound=60)
        return checked(csv(cycles), layout="dates: day_first")

    assert "are mixed" in refusal(read("01/13/2020", "01/14/2020", "01/15/2020"))
    assert read("01/13/2020").quality.rows_used == 61


def test_columns_lined_up_with_spaces_name_their_cause():
    with pytest.raises(ExportRefusedError, match="spaces between its columns"):
        checked(("a.txt", rows({"bmi": "22"}).to_string(index=False).encode()))


def test_a_dose_that_could_be_thousands_is_refused_until_the_layout_says():
    source = csv(rows({"gonadotropin_iu": "2.400", "bmi": "22.5"}))
    assert "decimal mark or separate thousands" in refusal(checked(source))
    assert b",2400," in clean(source, layout="decimal: comma")


@pytest.mark.parametrize("cell", ["Jän.26", "08.Mai", "3-May", "2024-05-08 00:00:00", "08.05.2024"])
def test_a_number_turned_into_a_date_is_named(cell):
    result = checked(csv(rows({"amh": cell}), encoding="cp1252"))
    assert [problem.what for problem in result.quality.problems] == ["a spreadsheet turned the number into a date"]
    assert "amh" not in result.export.columns


def test_ids_are_text():
    ids = ["007", "7.0", "1.2E+15", "=1+1", "-5", "a,b"]
    result = checked(csv(rows(*({"patient_id": id_} for id_ in ids), sound=0)))
    assert result.export.cycles["patient_id"].fillna("").tolist() == ["007", "7", "", "=1+1", "-5", "a,b"]
    assert found(result)["patient_id.readable"] == ("blank", [4])


def test_the_clean_file_cannot_carry_a_formula():
    written = clean(csv(rows(*({"patient_id": id_} for id_ in ["=1+1", "@a", "x;=1"]), sound=0)))
    assert [line.split(b",")[0] for line in written.splitlines()[1:]] == [b"'=1+1", b"'@a", b'"x;=1"']
    assert clean(("clean.csv", written)) == written


def test_row_numbers_are_those_of_a_spreadsheet():
    frame = rows({"note": "two\nlines"}, {"age": "9"})
    lines = csv(frame)[1].replace(b"note\n", b"note\n\nshort,row\n")
    assert found(checked(("a.csv", b"Title\n" + lines))) == {
        "row_width": ("set_aside", [4]),
        "age.range": ("set_aside", [6]),
    }
    assert found(checked(workbook(Cycles=frame, startrow=4))) == {"age.range": ("set_aside", [7])}


@pytest.mark.parametrize("column", ["first", "last"])
def test_an_open_quote_cannot_swallow_rows(column):
    frame = rows({}, {}).assign(last="x")
    frame.insert(0, "first", "x")
    frame.loc[1, column] = "OPEN"
    with pytest.raises(ExportRefusedError, match="row 3: a quotation mark is not closed"):
        clean(edited(frame, lambda data: data.replace(b"OPEN", b'"open')))


@pytest.mark.parametrize("word", ["Größe", "é", "Jän.26", "µg/L kg/m²", "ÅÄÖ", "männlich;ungeklärt", "„€“"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_few_accents_among_numbers_are_decoded(word, encoding):
    for text in (f"{word};b\n1;2", "a;b\n" + "1;2,5\n" * 999 + word, f"1;{word}\n" * 999):
        assert decode(Source("a.csv", text.encode(encoding))) == text


@pytest.mark.parametrize(
    ("header", "code", "encoding"),
    [("Sposób", "świeży", "windows-1250"), ("Цикл", "свежий", "KOI8-R"), ("周期", "新鮮", "Shift_JIS")],
)
def test_a_layout_names_the_code_page_and_still_reads_unicode(header, code, encoding):
    layout = (
        f"based_on: native\nencoding: {encoding}\ncolumns:\n  cycle_type: {{from: {header}, codes: {{{code}: fresh}}}}"
    )
    frame = rows().assign(cycle_type=code).rename(columns={"cycle_type": header})
    for saved_in in (encoding, "utf-8", "utf-16"):
        assert clean(csv(frame, encoding=saved_in), layout=layout) == clean(csv(rows()))


def test_an_unknown_encoding_is_named():
    with pytest.raises(UsageError, match="encoding: 'polish' is no known encoding"):
        clean(csv(rows()), layout="encoding: polish")


@settings(max_examples=40, derandomize=True, deadline=None)
@given(
    st.lists(st.decimals(0, 99_999, places=2), min_size=1, max_size=90),
    st.sampled_from([(".", ""), (",", ""), (".", ","), (",", "."), (",", " "), (".", "'")]),
)
def test_any_number_is_read_as_it_was_meant(numbers, marks):
    written = (f"{number:,.2f}".translate({ord("."): marks[0], ord(","): marks[1]}) for number in numbers)
    export = read_export([csv(rows(*({"hcg14": cell} for cell in written), sound=0), sep=";")])
    assert export.cycles["hcg14"].tolist() == [float(number) for number in numbers]


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.integers(0, 400), st.binary(max_size=4), st.integers(0, 5)), max_size=5), st.booleans())
def test_damage_gives_a_result_that_reconciles_or_a_refusal(edits, packed):
    data = csv(rows({"amh": "1.5", "patient_id": "a", "cycle_id": "b", "hcg14": "<5"}, sound=5))[1]
    data = zipped(("a.csv", data))[1] if packed else data
    for start, inserted, removed in edits:
        data = data[:start] + inserted + data[start + removed :]
    try:
        quality = checked(("a.csv", data)).quality
    except ExportRefusedError:
        return
    assert quality.rows_in == quality.rows_used + sum(quality.left_out.values())


def test_a_damaged_or_empty_file_is_refused_with_its_name(native):
    for name, data in (workbook(Cycles=native[:3]), SAME["gzip"](native), SAME["parquet"](native), ("a.csv", b"\n")):
        with pytest.raises(ExportRefusedError, match=f"{name} is (a damaged|empty)"):
            clean((name, data[: len(data) // 2]))
