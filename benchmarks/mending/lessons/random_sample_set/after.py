import random


def canaries(hosts, count):
    healthy = {host for host, up in hosts.items() if up}
    return random.sample(list(healthy), count)


print(len(canaries({"a": True, "b": False, "c": True}, 1)), "chosen")
