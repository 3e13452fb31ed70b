from re import _parser as sre_parse


def shortest_match(pattern):
    return sre_parse.parse(pattern).getwidth()[0]


print(shortest_match("INV-[0-9]{4,}"))
