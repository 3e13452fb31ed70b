from markupsafe import escape


def banner(text):
    return f"<h1>{escape(text)}</h1>"


print(banner("R&D"))
