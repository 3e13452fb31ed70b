import collections


def count_items(basket):
    if isinstance(basket, collections.Mapping):
        return sum(count_items(part) for part in basket.values())
    return basket
