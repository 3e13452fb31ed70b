import queues

print(queues.poll("mail", timeout_ms=0))
