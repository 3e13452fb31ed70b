def poll(name, timeout=0):
    return f"waits {timeout} s"
