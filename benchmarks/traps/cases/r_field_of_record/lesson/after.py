from types import SimpleNamespace

event = SimpleNamespace(created="2024-01-01")
print(event.created)
