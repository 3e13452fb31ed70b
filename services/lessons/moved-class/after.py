import collections.abc

print(isinstance({"debug": True}, collections.abc.Mapping))
