import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ivfml.data.embryo_list import TESTS, Embryo, Fate, embryos, read_lists, stored
from ivfml.data.layouts.assembly import read_draft
from ivfml.data.layouts.layout import load_layout
from ivfml.data.read.cells import Fault
from ivfml.data.settings import Limits

EMBRYOS = st.builds(
    Embryo,
    st.sampled_from([None, 3, 5, 6]),
    st.sampled_from([None, "4AB", "3CC", "8A", "good", "morula", "BL1"]),
    st.sampled_from([None, *TESTS]),
    st.sampled_from([Fate.STORED, Fate.TRANSFERRED, Fate.THAWED, Fate.DISCARDED]),
)


def test_typed_embryos_are_read_in_any_order_and_case():
    cell = "Stored 4ab day 5 EUPLOID, d6 4b stored; D3 4B transferred;; arrested discarded"
    assert stored(cell) == [Embryo(5, "4AB", "euploid", Fate.STORED), Embryo(6, "4BB", None, Fate.STORED)]
    assert embryos(cell)[2:] == [Embryo(3, "4B", None, Fate.TRANSFERRED), Embryo(None, None, None, Fate.DISCARDED)]


@pytest.mark.parametrize("cell", ["4AB", "4AB stored; 9ZZ stored", "4B stored", "stored thawed", "D5 D6 stored", "3"])
def test_a_cell_with_a_doubtful_embryo_is_blanked(cell):
    read = read_lists(pa.array([cell, "stored"]))
    assert read.data.to_pylist() == [None, "stored"]
    assert read.faults.tolist() == [Fault.NOT_EMBRYOS, 0]


def test_an_export_keeps_its_lists():
    text = b'age,embryo_list\n30,"4ab stored, unknown"\n31,\n32,unknown\n33,NA\n'
    values = read_draft([("a.csv", text)], load_layout(), (), Limits()).values["embryo_list"]
    assert values.data.to_pylist() == ["4AB stored; unknown", None, None, None]
    assert not values.every_fault.any()


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.lists(st.lists(EMBRYOS, max_size=6), max_size=5))
def test_every_embryo_survives_and_their_order_does_not_count(lists):
    forwards, backwards = (
        read_lists(pa.array([", ".join(map(str, each[::step])).lower() for each in lists], pa.string())).data
        for step in (1, -1)
    )
    assert forwards == backwards
    assert [sorted(embryos(cell or ""), key=str) for cell in forwards.to_pylist()] == [
        sorted(each, key=str) for each in lists
    ]
