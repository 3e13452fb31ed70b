from boxes import Outbox

if __name__ == "__main__":
    box = Outbox()
    box.flush_pending()
    print("sent", box.sent)
