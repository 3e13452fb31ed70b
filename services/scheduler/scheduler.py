"""Hands out the day's delivery slots."""

import time
from collections import Mapping, OrderedDict

ROUNDS = OrderedDict(morning={"north": 4, "south": 2}, evening=3)


def count_slots(plan):
    if isinstance(plan, Mapping):
        return sum(count_slots(part) for part in plan.values())
    return plan


while True:
    print(count_slots(ROUNDS), "slots free")
    time.sleep(60)
