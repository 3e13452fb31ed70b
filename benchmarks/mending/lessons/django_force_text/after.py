from django.utils.encoding import force_str


def subject(raw):
    return force_str(raw).strip()


print(subject(b" Hello "))
