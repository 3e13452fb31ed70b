import ast


def run_formula(statement, values):
    tree = ast.parse(statement)
    program = ast.Module(tree.body, type_ignores=[])
    exec(compile(program, "<formula>", "exec"), values)
    return values["total"]


print(run_formula("total = price * 2", {"price": 4}))
