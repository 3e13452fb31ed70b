def play(file, repeat=False):
    return "plays for ever" if repeat else "plays once"
