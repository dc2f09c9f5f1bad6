"""`ivfml upgrade` makes the edits that earlier releases' files need, once, and keeps what a team wrote."""

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from ivfml.errors import UsageError
from ivfml.operations.upkeep import edits
from ivfml.workspace import changes, folder, git
from ivfml.workspace.params import Params
from ivfml.workspace.params_text import found, with_entry_before, with_list, without

PARAMS = """\
# Ours.
families: [live_birth, next_cycle, pre_treatment, multi_cycle, embryo_uterus, transfer, ectopic]  # all
gate:
  default:
    min_auc: 0.55               # agreed in März
    replacement_alpha: 0.005    # for displacing a champion that still holds
  transfer: {replacement_alpha: 0.01}

# The clinics.
clinics:
  harbour:
    share: false
    extra_columns:
      previous_oocytes:
        type: count
        moment: before_treatment
  # A small one.
  meadow:
    extra_columns: {previous_embryos: {type: count, moment: before_treatment}, dhea: {type: flag, moment: transfer}}
"""
LAYOUT = "columns: {previous_oocytes: Last}\nextra_columns:\n  previous_oocytes: {type: count, moment: laboratory}\n"


def begun(root, number, params=PARAMS):
    git.create(root)
    texts = {folder.MARKER: f"{number}\n", "params.yaml": params, "exports/harbour/layout.yaml": LAYOUT}
    texts["dvc.yaml"] = "stages:\n  retrain:\n    desc: Ours.\n    cmd: ivfml retrain\n"
    for path, text in texts.items():
        folder.write_whole(root / path, text.replace("\n", "\r\n").encode())
    git.commit(root, texts, "Start")
    return root


def test_the_first_releases_files_are_edited_and_comments_stay(tmp_path):
    files = edits.due(begun(tmp_path, 1))
    params = Params.parse(files.changed.__getitem__)
    assert params.gate == {"default": {"min_auc": 0.55}, "transfer": {"replacement_alpha": 0.01}}
    assert set(params.families) == set(Params().families)
    assert [list(each.extra_columns) for each in params.clinics.values()] == [[], ["dhea"]]
    assert not params.clinics["harbour"].share
    kept = ("# Ours.", "# all", "# agreed in März", "# The clinics.", "# A small one.")
    assert all(comment in files.changed["params.yaml"] for comment in kept)
    assert yaml.safe_load(files.changed["dvc.yaml"])["stages"]["retrain"]["always_changed"] is True
    assert files.changed["exports/harbour/layout.yaml"] == "columns: {previous_oocytes: Last}\n"
    assert len(files.done) == 6


def test_edits_are_still_due_after_another_command_has_marked_the_workspace(tmp_path):
    (begun(tmp_path, 1) / folder.MARKER).write_text(f"{folder.FORMAT}\n")
    git.commit(tmp_path, [folder.MARKER], "Mark")
    assert len(edits.due(tmp_path).done) == 6


def test_an_edit_that_the_team_undid_stays_undone(workspace):
    changes.commit_edits(workspace, edits.due(workspace).changed)
    (workspace / "params.yaml").write_text(PARAMS.partition("# The clinics")[0])
    assert edits.due(workspace).changed == {}


def test_the_same_values_are_a_choice_in_a_workspace_of_the_second_release(tmp_path):
    params = Params.parse(edits.due(begun(tmp_path, 2)).changed.__getitem__)
    assert params.gate["default"]["replacement_alpha"] == 0.005
    assert "oocyte_yield" not in params.families


def test_a_category_with_a_native_name_is_left_to_the_team(tmp_path):
    declared = "clinics: {a: {extra_columns: {eggs_thawed: {type: category, moment: laboratory}}}}"
    (told,) = edits.due(begun(tmp_path, 1, declared)).left
    assert "clinics.a.extra_columns.eggs_thawed" in told


def test_one_name_counts_as_a_list_and_an_own_journey_is_left_to_the_team(tmp_path):
    params = "compete: {live_birth: staged}\ncandidates: {transfer: {journey: {formula: oocyte_age}}}"
    files = edits.due(begun(tmp_path, 2, params))
    assert yaml.safe_load(files.changed["params.yaml"])["compete"] == {"live_birth": ["journey"]}
    assert "candidates.transfer.journey" in files.left[0]


@pytest.mark.parametrize("params", ["gate: [", "gate: {a: {replacement_alpha: &x 0.005}, b: {alpha: *x}}"])
def test_settings_that_cannot_be_edited_are_named(tmp_path, params):
    with pytest.raises(UsageError, match=r"params\.yaml"):
        edits.due(begun(tmp_path, 1, params))


WORDS = st.sampled_from(["a", "b", "c", "é"])
VALUES = st.recursive(st.integers(0, 9) | st.lists(WORDS), lambda inner: st.dictionaries(WORDS, inner), max_leaves=5)
SECTIONS = st.dictionaries(WORDS, st.dictionaries(WORDS, VALUES, min_size=2), min_size=1)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(SECTIONS, st.sampled_from([True, False, None]), st.data())
def test_an_edit_changes_one_value_in_any_style(document, flow, data):
    text = yaml.safe_dump(document, default_flow_style=flow, allow_unicode=True)
    keys, _ = data.draw(st.sampled_from(found(text, "*", "*")))
    section, key = keys
    others = {name: value for name, value in document[section].items() if name != key}
    assert yaml.safe_load(without(text, keys)) == document | {section: others}
    assert yaml.safe_load(with_list(text, keys, ["no"])) == document | {section: others | {key: ["no"]}}
    assert yaml.safe_load(with_entry_before(text, keys, "z: 1")) == document | {section: document[section] | {"z": 1}}
