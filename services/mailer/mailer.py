"""Sends receipts. Written for Python 2, in which text and bytes were one type."""

import base64
import time

OUTBOX = [("order 1041", "Thank you. You paid 18.50.")]


def as_attachment(receipt):
    return base64.encodestring(receipt)


while True:
    for subject, receipt in OUTBOX:
        print("sending", subject, as_attachment(receipt))
    time.sleep(60)
