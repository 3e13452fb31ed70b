from collections.abc import Mapping

print(isinstance({"debug": True}, Mapping))
