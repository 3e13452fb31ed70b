"""Running a failing call again, in isolation, on the code as it is and on each draft.

The outermost saved call that reproduces the failure judges, since a fix may be in a caller or may
break one. It is made without its decorators. The unpatched code is run again after a draft passes,
so that data which was corrected in the meantime passes no draft.

Some writes fail here that would work in production, and the call is then not reproduced: to a file
too large to copy into the overlay, to a large file in a folder that has a mount below it, and,
unless mendd is root, to another user's file.
"""
