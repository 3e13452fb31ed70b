"""The recorder: what a Python service saves of an error, and how that reaches the daemon.

Reports go to an abstract Unix socket, never through the service's output. While the daemon is down
the service runs on, and a process that ends meanwhile leaves only its printed traceback. A gunicorn
worker's time-out is recorded from where it was stuck, but a uvicorn worker under gunicorn gives
none. asyncio reports a task's error only once nothing refers to the task.

Stacks come from `faulthandler` on a signal, which ends a `signal.pause()` and reads running threads
without a lock. So mendd asks for them only of a run that has already failed a check.
"""
