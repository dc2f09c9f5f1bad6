# One image for every service, so that a container runs just what `python -m infra up` runs as a plain process.
FROM chrislusf/seaweedfs:4.18 AS seaweedfs

FROM python:3.11-slim-bookworm
RUN apt-get update \
    && apt-get install -y --no-install-recommends git libgomp1 openssh-client postgresql-15 \
    && rm -rf /var/lib/apt/lists/*
COPY --from=seaweedfs /usr/bin/weed /usr/local/bin/weed

WORKDIR /app
COPY . .
RUN pip install --no-cache-dir "uv>=0.8" \
    && uv sync --locked --no-cache --no-dev --no-editable --extra team --compile-bytecode
ENV PATH=/app/.venv/bin:$PATH

# A new volume takes its owner from the folder that it is mounted on.
RUN useradd --create-home --uid 1000 ivfml \
    && for name in client postgres s3 mlflow prefect dask-scheduler dask-worker worker serve; do \
        install -d -o ivfml -g ivfml -m 700 /stack/$name; done
USER ivfml
STOPSIGNAL SIGINT
ENTRYPOINT ["python", "-m", "infra"]
