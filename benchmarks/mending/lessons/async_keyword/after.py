def send(message, async_=False):
    if async_:
        return f"queued {message}"
    return f"sent {message}"


print(send("invoice"))
