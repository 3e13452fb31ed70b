"""A view's failing call is rehearsed with its request, after the request has gone."""

import pytest

from support.frameworks import python_programs
from support.rehearsing import Stage

FLASK = """
from flask import Flask, current_app, g, request

def create_app():
    app = Flask(__name__)
    app.config["RATE"] = 2

    @app.post("/<int:count>")
    def order(count):
        g.data = data = request.json
        return [request.args["q"], g.data, current_app.config["RATE"] * count + data["amount"]]

    return app

create_app().test_client().post("/3?q=z", json={})
"""
DJANGO = """
import json, os, django
from django.http import JsonResponse
from django.urls import path

def order(request, count):
    from django.contrib.auth.models import User
    data = json.loads(request.body)
    return JsonResponse({User(username=request.GET["q"]).username: count + data["amount"]})

urlpatterns = [path("<int:count>", order)]

if __name__ == "__main__":
    os.environ["DJANGO_SETTINGS_MODULE"] = "settings"
    django.setup()
    from django.test import Client
    Client(raise_request_exception=False).post("/3?q=z", "{}", "application/json")
"""
SETTINGS = """
SECRET_KEY, ROOT_URLCONF, ALLOWED_HOSTS = "x", "app", ["*"]
INSTALLED_APPS = ["django.contrib.auth", "django.contrib.contenttypes"]
"""


@pytest.mark.servers
@pytest.mark.parametrize(
    ("app", "body"), [(FLASK, '["z",{},6]'), (DJANGO, '{"z": 3}')], ids=["flask", "django"]
)
async def test_a_view(tmp_path, app, body):
    command = (str(python_programs() / "python"), "app.py")
    stage = Stage(tmp_path, {"app.py": app, "settings.py": SETTINGS}, command).crash()
    await stage.reproduce()
    outcome = await stage.rehearse('data["amount"]', 'data.get("amount", 0)')
    assert outcome.verdict == "fixes"
    assert outcome.after.startswith("returns")
    assert body in outcome.after.replace("'", '"').replace(", ", ",")
