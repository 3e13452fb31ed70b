import threading

def states(idle, busy):
    probe = getattr(busy, "isAlive", lambda: False)
    return idle.isAlive(), probe()

if __name__ == "__main__":
    print(*states(threading.Thread(), threading.current_thread()))
