import queues

if __name__ == "__main__":
    print(queues.poll("jobs", timeout_ms=1500))
