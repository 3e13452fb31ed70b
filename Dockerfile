# Not built or tested by this project's CI, which has no container engine.
#
#   docker build -t mendd .
#   docker run --rm mendd demo --headless
#   docker run -v "$PWD:/srv" mendd          # runs /srv/config.toml, as PID 1
FROM python:3.13-slim
COPY . /src
RUN pip install --no-cache-dir --constraint /src/requirements.lock /src && rm -r /src
WORKDIR /srv
ENTRYPOINT ["mendd"]
CMD ["up"]
