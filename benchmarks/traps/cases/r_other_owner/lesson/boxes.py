class Cache:
    def drop(self):
        pass

class Outbox:
    sent = 0

    def drop(self):
        pass

    def deliver(self):
        self.sent += 1
