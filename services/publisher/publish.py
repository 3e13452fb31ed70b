"""Announces the latest report."""

import json
import sys
import time

while True:
    with open(sys.argv[1]) as file:
        report = json.load(file)
    print(f"{report['orders']} orders yesterday, {report['average']:.2f} on average")
    time.sleep(60)
