"""Says when a fix's lines have run. Each line of the service costs one call, the first time."""

import json
import os
import sys

_TOOL = 4  # an id that Python has assigned to no kind of tool


def watch(task: str) -> None:
    monitoring, wanted = vars(sys)["monitoring"], json.loads(task)
    unseen = {tuple(statement) for statement in wanted.get("statements", ())}
    paths: dict[str, str] = {}

    def on_line(code: object, line: int) -> object:
        name = getattr(code, "co_filename", "")
        path = paths.get(name) or paths.setdefault(name, os.path.realpath(name))
        seen = {each for each in tuple(unseen) if each[0] == path and each[1] <= line <= each[2]}
        unseen.difference_update(seen)
        if seen and not unseen:
            try:  # noqa: SIM105 - importing contextlib would slow every start
                os.write(2, (wanted["say"] + "\n").encode())
            except OSError:
                pass
        return monitoring.DISABLE

    if unseen and monitoring.get_tool(_TOOL) is None:
        monitoring.use_tool_id(_TOOL, "mendd")
        monitoring.register_callback(_TOOL, monitoring.events.LINE, on_line)
        monitoring.set_events(_TOOL, monitoring.events.LINE)
