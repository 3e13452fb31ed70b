from markupsafe import escape, soft_str


def cell(value):
    return f"<td>{escape(soft_str(value).strip())}</td>"


print(cell(" a < b "))
