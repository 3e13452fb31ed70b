"""What must be redacted, given a configuration."""

import os

from mendd.base.redact import secrets_in
from mendd.config.model import Config


def secrets_of(config: Config) -> tuple[str, ...]:
    """The keys in a configuration, and the secrets in our own and each service's environment."""
    keys = (config.memory.api_key, config.model.api_key if config.model else None)
    environments = (os.environ, *(service.env for service in config.services.values()))
    return (*filter(None, keys), *(value for env in environments for value in secrets_in(env)))
