"""Where some of the invented library went."""


def Ribbon(text):
    return f"~{text}~"


def tape(text):
    return f"={text}="
