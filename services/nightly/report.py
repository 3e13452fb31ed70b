"""Sums up the day's orders."""

import csv
import json
from pathlib import Path


def average_order(amounts):
    total = sum(amounts)
    return total / len(amounts)


def main():
    with open("orders.csv", newline="") as file:
        amounts = [float(row["amount"]) for row in csv.DictReader(file)]
    report = {"orders": len(amounts), "average": average_order(amounts)}
    Path("out").mkdir(exist_ok=True)
    Path("out/report.new").write_text(json.dumps(report))
    Path("out/report.new").replace("out/report.json")
    print("wrote", report)


if __name__ == "__main__":
    main()
