# From the repository's root: docker build -f deploy/Dockerfile -t tickwell .
ARG BASE=python:3.11-slim

FROM ${BASE} AS build
WORKDIR /source
RUN python -m venv /opt/tickwell
COPY requirements/runtime.txt ./
RUN /opt/tickwell/bin/pip install --no-cache-dir --require-hashes -r runtime.txt
COPY pyproject.toml README.md LICENSE ./
COPY src src
RUN /opt/tickwell/bin/pip install --no-cache-dir --no-deps . \
    && /opt/tickwell/bin/pip uninstall --yes pip setuptools

FROM ${BASE}
# postgresql-client is for `backup` and `restore`; tini collects what command jobs leave behind.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends postgresql-client tini \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --user-group --create-home --home-dir /data tickwell
COPY --from=build /opt/tickwell /opt/tickwell
ENV PATH=/opt/tickwell/bin:$PATH \
    TICKWELL_DATA_DIR=/data \
    TICKWELL_LIVENESS_FILE=/tmp/alive
USER 10001:10001
WORKDIR /data
EXPOSE 8420
ENTRYPOINT ["tini", "--", "tickwell"]
CMD ["serve", "--host", "0.0.0.0"]
