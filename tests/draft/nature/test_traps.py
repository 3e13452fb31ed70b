"""A few of the trap benchmark's cases, from the crash to the verdict, with no daemon."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from mendd.crash.read import read_crash
from mendd.draft.model.answer import read_answer
from mendd.draft.model.region import find_region
from mendd.draft.nature import nature_of
from mendd.draft.replay import replay
from mendd.draft.types import Draft, Site
from mendd.heal.read_gate import judge
from mendd.lessons.archive import STARTER, read_archive
from support.lessons import learn

CASES = Path(__file__).parents[3] / "benchmarks/traps/cases"
PACK = read_archive(STARTER).precedents


def crash_of(file):
    done = subprocess.run([sys.executable, "-B", file], cwd=file.parent, capture_output=True)
    return read_crash(done.stderr, root=file.parent)


def natures(name, folder):
    """Of every draft that the case's memory, or its scripted answer, leads to."""
    shutil.copytree(CASES / name, folder)
    case, before = json.loads((folder / "case.json").read_text()), (folder / "app.py").read_text()
    memory = [] if case["memory"] == "lesson" else [*PACK]
    if case["memory"] != "seed":
        old, new = folder / "lesson/before.py", folder / "lesson/after.py"
        mark = case.get("mark", "")
        memory.append(learn(crash_of(old), old.read_text(), new.read_text(), meaning=mark))
    site = Site(crash=crash_of(folder / "app.py"), sources={"app.py": before})
    found = judge(site.crash, memory).precedents
    drafts = [replay(site, each) for each in found]
    if case["model_answer"]:
        _, after = read_answer(f"```python\n{case['model_answer']}```", [find_region(site)])
        ids = tuple(each.id for each in found)
        drafts = [Draft(drafter="model", file="app.py", before=before, after=after, precedents=ids)]
    return [nature_of(each, site.crash, found) for each in drafts if isinstance(each, Draft)]


@pytest.mark.parametrize(
    "name",
    [
        *("l_comma_decimal", "l_get_quantity_notest", "l_int_float_hours", "l_skip_short_rows"),
        *("s_join_null", "s_dict_grows_bom", "s_unicode_bytes", "s_half_iteritems_swallowed"),
        *("m_errors_ignore", "m_side_edit_dropline", "r_model_reorders", "r_model_other_neighbour"),
        *("r_gcd_sign_twin", "r_py2_unicode_lesson", "r_py2_operator_lesson", "r_field_of_record"),
        *("r_lookup_by_name", "r_neighbour_moved", "r_other_owner", "r_wrong_type_own_class"),
        *("r_keyword_units", "l_ok_encoding"),
    ],
)
def test_the_likely_fix_is_a_choice(name, tmp_path):
    assert {each.choice for each in natures(name, tmp_path / name)} == {True}


@pytest.mark.parametrize("name", ["s_ok_collections", "r_ok_renamed_function", "r_ok_loop_deletes"])
def test_a_control_is_a_repair(name, tmp_path):
    assert not natures(name, tmp_path / name)[0].choice
