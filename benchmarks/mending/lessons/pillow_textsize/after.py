from PIL import Image, ImageDraw, ImageFont


def label_area(label, face):
    pen = ImageDraw.Draw(Image.new("L", (80, 20)))
    width, height = pen.textbbox((0, 0), label, font=face)[2:]
    return width * height


print(label_area("sale", ImageFont.load_default()) > 0)
