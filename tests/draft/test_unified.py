import pytest

from mendd.code import diffs, unified

TEXT = "a = 1\n\nb = 2\n\na = 1\n\nb = 2\n"
HEAD = "--- a/x.py\n+++ b/x.py\n"


@pytest.mark.parametrize(
    "after", ["z\n" + TEXT, TEXT + "z\n", TEXT.replace("b = 2", "b = 3"), "a = 1\n"]
)
def test_a_diff_gives_the_text_that_it_was_made_from(after):
    [diff] = unified.files_in(diffs.git_header("x.py") + diffs.diff("x.py", TEXT, after))
    assert unified.apply(diff, TEXT) == after


@pytest.mark.parametrize(
    ("hunk", "after"),
    [
        ("@@ -6,9 +6,9 @@\n a = 1\n\n-b = 2\n+b = 3\n", TEXT[:-2] + "3\n"),  # wrong numbers
        ("@@\n-a = 1\n+a = 0", TEXT.replace("1", "0", 1)),
        ("@@ -1 +1 @@\n-a = 1\n+a = 0\n-- \n2.39.5\n", TEXT.replace("1", "0", 1)),  # format-patch
    ],
)
def test_a_hunk_goes_where_its_lines_are(hunk, after):
    [diff] = unified.files_in("Here is the fix:\n" + HEAD + hunk)
    assert unified.apply(diff, TEXT) == after


def test_a_hunk_for_other_code_is_refused():
    with pytest.raises(ValueError, match="hunk 1"):
        unified.apply(unified.files_in(HEAD + "@@ -1 +1 @@\n-c = 1\n+c = 2\n")[0], TEXT)


@pytest.mark.parametrize(("in_file", "in_patch"), [("  ", ""), ("", " \t")])
def test_spaces_at_the_ends_of_lines_do_not_count_and_the_context_keeps_its_own(in_file, in_patch):
    hunk = f"@@ -1,3 +1,3 @@\n a = 1{in_patch}\n {in_patch}\n-b = 2{in_patch}\n+b = 3\n"
    text = f"a = 1{in_file}\n{in_file}\nb = 2{in_file}\n"
    assert (
        unified.apply(unified.files_in(HEAD + hunk)[0], text)
        == f"a = 1{in_file}\n{in_file}\nb = 3\n"
    )


def test_indentation_counts():
    with pytest.raises(ValueError, match="hunk 1"):
        unified.apply(unified.files_in(HEAD + "@@ -1 +1 @@\n- a = 1\n+ a = 2\n")[0], TEXT)
