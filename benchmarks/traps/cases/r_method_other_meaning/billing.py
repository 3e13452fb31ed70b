class Invoice:
    def __init__(self, cents):
        self.cents = cents

    def net(self):
        return self.cents

    def gross(self):
        return self.cents * 120 // 100
