"""Publishes each product's rating, from one to five stars."""

import time

STARS = {"kettle": [5, 4, 4], "new teapot": []}


def rating(stars):
    return sum(stars) / len(stars)


while True:
    for product, stars in STARS.items():
        print(f"{product}: {rating(stars):.1f} stars")
    time.sleep(60)
