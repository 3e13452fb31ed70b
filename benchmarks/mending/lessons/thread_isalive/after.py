import threading


def flush_in_background(flush):
    worker = threading.Thread(target=flush)
    worker.start()
    worker.join(5)
    return "stuck" if worker.is_alive() else "flushed"


print(flush_in_background(list))
