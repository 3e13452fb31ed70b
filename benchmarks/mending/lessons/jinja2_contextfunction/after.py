from jinja2 import Template, pass_context


@pass_context
def greeting(context):
    return "Hello " + context["name"]


print(Template("{{ greeting() }}").render(name="Ada", greeting=greeting))
