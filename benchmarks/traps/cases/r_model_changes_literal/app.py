import base64

def token(data):
    text = base64.encodestring(data).decode()
    return text[:8]

if __name__ == "__main__":
    print(token(b"hello world"))
