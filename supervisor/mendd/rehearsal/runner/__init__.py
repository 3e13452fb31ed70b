"""The program that makes saved calls again, inside the sandbox and in the service's own Python.

It needs only the standard library of Python 3.8. The daemon never imports it.

The first run, on the code that crashed, takes notes: where each function is, which globals were set
at run time, and so on. Later runs are given those notes, so that a draft is the only difference.
"""
