import collections
from types import MappingProxyType

def is_table(value):
    return isinstance(value, collections.Mapping)

if __name__ == "__main__":
    print(is_table(MappingProxyType({})))
