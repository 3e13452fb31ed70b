def sentence(text):
    if not text:
        return ""
    return text[0].upper() + text[1:] + "."


for note in ("door open", ""):
    print(sentence(note))
