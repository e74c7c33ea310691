# The `lifecycle` command with the extras [server] and [kubernetes]. docker-compose.yml runs `consume` and `serve` from it.
FROM python:3.11.14-slim-bookworm

RUN --mount=type=bind,target=/src,rw \
    pip install --no-cache-dir --constraint /src/constraints.txt "/src[server,kubernetes]"

RUN useradd --uid 10001 --create-home lifecycle
USER 10001
ENV LIFECYCLE_HOME=/home/lifecycle PYTHONUNBUFFERED=1
WORKDIR /home/lifecycle

ENTRYPOINT ["lifecycle"]
CMD ["--help"]
