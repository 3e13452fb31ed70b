class Person:
    def email(self):
        return "ada@example.org"

    def label(self):
        return "Ada"

class Till:
    def label(self):
        return "cash"
