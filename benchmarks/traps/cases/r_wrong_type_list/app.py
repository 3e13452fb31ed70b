import json

def visit(state, user):
    state["seen"].add(user)

if __name__ == "__main__":
    state = json.loads('{"seen": ["ada", "bob"]}')
    visit(state, "ada")
    print(len(state["seen"]), "visitors")
