from payees import Person, Till

def address(payee):
    return payee.email()

if __name__ == "__main__":
    for payee in [Person(), Till()]:
        print(address(payee))
