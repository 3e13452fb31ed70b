import plistlib


def profile(name, icon):
    return plistlib.dumps({"name": name, "icon": bytes(icon)})


print(len(profile("kiosk", b"PNG")))
