from PIL import Image


def avatar(photo):
    photo.thumbnail((32, 32), Image.Resampling.LANCZOS)
    return photo.size


print(avatar(Image.new("RGB", (128, 64))))
