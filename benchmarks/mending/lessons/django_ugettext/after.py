from django.utils.translation import gettext_lazy

LABELS = {"paid": gettext_lazy("Paid"), "due": gettext_lazy("Due")}

print(sorted(LABELS))
