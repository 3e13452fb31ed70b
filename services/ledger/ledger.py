"""Books payments to their accounts."""

import time

PAYMENTS = [{"account": "4000", "amount": 1850}, {"account": "4010", "amount": "725"}]


def book(payments):
    balance = 0
    for payment in payments:
        balance = balance + payment["amount"]
    return balance


while True:
    print("balance", book(PAYMENTS))
    time.sleep(60)
