from werkzeug.utils import cached_property


class Invoice:
    @cached_property
    def total(self):
        return 12


print(Invoice().total)
