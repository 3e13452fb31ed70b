import queues

print(queues.poll("mail", timeout=0))
