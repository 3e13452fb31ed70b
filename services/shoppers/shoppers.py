"""Browses the shop. It never retries, so a request that gets no answer is a crash."""

import http.client
import itertools
import sys
import time

VISITS = [
    ("/basket", '{"kettle": 1, "tea set": {"cups": 4, "saucers": 4}}'),
    ("/rating", "[5, 4, 4]"),
    ("/rating", "[]"),
]

for path, body in itertools.cycle(VISITS):
    shop = http.client.HTTPConnection("127.0.0.1", int(sys.argv[1]))
    shop.request("POST", path, body)
    answer = shop.getresponse()
    print(answer.status, path, answer.read().decode())
    shop.close()
    time.sleep(0.1)
