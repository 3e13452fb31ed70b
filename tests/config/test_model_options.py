import pytest

from mendd.config.load import parse_config
from mendd.config.secrets import secrets_of
from mendd.errors import BadInput


def load(tmp_path, options):
    text = f'[model]\nmodels = ["azure/a", "b"]\n[model.options]\n{options}'
    return parse_config(text, tmp_path / "config.toml", {"KEY": "from-the-environment"})


def test_a_models_own_options_win_and_reach_no_other(tmp_path):
    own = '"azure/a" = { seed = 2, extra_headers = { Authorization = "Bearer ${KEY}" } }'
    config = load(tmp_path, f'seed = 1\nstop = ["END"]\n{own}')
    headers = {"Authorization": "Bearer from-the-environment"}
    assert config.model.options_for("b") == {"seed": 1, "stop": ["END"]}
    assert config.model.options_for("azure/a") == {
        "seed": 2,
        "stop": ["END"],
        "extra_headers": headers,
    }
    assert "from-the-environment" in secrets_of(config) and "END" not in secrets_of(config)
    assert config.model in {config.model}


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ("api_key = 'hunter2'", "belongs under [model]"),
        ("b = { stream = true }", "set by mendd"),
        ("b = 'hunter2'", "takes a table"),
        ("'azure/aa' = { seed = 1 }", "azure/a"),
        ("Temperature = 1", "lower case"),
        ("api_version = 2024-10-21", "in quotes"),
        ("temperature = nan", "in quotes"),
        ("max_completion_tokens = 'many'", "whole number"),
        ("token = '${MISSING}'", "MISSING"),
        (f"deep = {'[' * 10}{']' * 10}", "nested"),
        (f"long = '{'x' * 70_000}'", "limit"),
    ],
    ids=lambda text: text[:20],
)
def test_a_mistake_is_named_with_its_place(tmp_path, options, said):
    with pytest.raises(BadInput) as raised:
        load(tmp_path, options)
    assert said in str(raised.value) and "model.options" in str(raised.value)
    assert "hunter2" not in str(raised.value)
