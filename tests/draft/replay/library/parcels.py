"""An invented library, some releases after the programs in cases/ were written for it."""

import enum


class Speed(enum.Enum):
    SLOW = 1
    FAST = 2


class Safe:
    pass


def dispatch(parcel, *, to, speed=Speed.SLOW):
    return f"{parcel} to {to} {speed.name}"


def quote(weight, *, timeout_ms=0, region="eu"):
    return f"{weight} {timeout_ms} {region}"


def track(code, *, carrier="post"):
    return f"{code} by {carrier}"


def load(text, Loader):
    return f"{text} with {Loader.__name__}"


def label(sender, parcel):
    if not isinstance(sender, str):
        raise TypeError("label() takes the sender first")
    return f"{sender}:{parcel}"


def join(crates, renumber=False):
    return Crate([item for crate in crates for item in crate.items])


def retrying(times):
    return lambda function: function


class Crate:
    def __init__(self, items):
        self.items = items

    def mass(self, unit="kg"):
        return f"{len(self.items)}{unit}"
