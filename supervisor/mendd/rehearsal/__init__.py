"""Running a failing call again, in isolation, on the code as it is and on each draft."""
