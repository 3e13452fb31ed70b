"""Steady requests to a server on loopback, with a count of those that fail."""

import http.client
import threading
import time


def get(port, path="/", timeout=120):
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=timeout)
    try:
        connection.request("GET", path)
        answer = connection.getresponse()
        if answer.status != 200:
            raise http.client.HTTPException(f"status {answer.status}")
        return answer.read().decode()
    finally:
        connection.close()


class Load:
    """Within the block, each client sends a request on a new connection, and never retries."""

    def __init__(self, port, clients=4, pause=0.01, timeout=120, path="/"):
        self._timeout, self._path = timeout, path
        self.answers, self.lost, self.longest = [], [], 0
        self._port, self._pause, self._done = port, pause, threading.Event()
        self._clients = [threading.Thread(target=self._ask) for _ in range(clients)]

    def __enter__(self):
        for client in self._clients:
            client.start()
        return self

    def __exit__(self, *error):
        self._done.set()
        for client in self._clients:
            client.join()

    def _ask(self):
        while not self._done.wait(self._pause):
            began = time.monotonic()
            try:
                self.answers.append(get(self._port, self._path, self._timeout))
            except (OSError, http.client.HTTPException) as error:
                self.lost.append(repr(error))
            self.longest = max(self.longest, time.monotonic() - began)
