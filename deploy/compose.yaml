# The roles apart on one host, with PostgreSQL, and MinIO for logs. In this folder:
#
#   for name in TICKWELL_ADMIN_TOKEN TICKWELL_SECRET_KEY POSTGRES_PASSWORD MINIO_PASSWORD; do
#     echo "$name=$(openssl rand -hex 32)"
#   done > .env
#   docker compose up --detach --build
name: tickwell

x-environment: &environment
  TICKWELL_DATABASE_URL: postgresql://tickwell:${POSTGRES_PASSWORD:?put it in .env}@postgres/tickwell
  TICKWELL_SECRET_KEY: ${TICKWELL_SECRET_KEY:?put it in .env}
  TICKWELL_PUBLIC_URL: ${TICKWELL_PUBLIC_URL:-http://127.0.0.1:8420}
  TICKWELL_EGRESS_ALLOW: ${TICKWELL_EGRESS_ALLOW:-}
  TICKWELL_DRAIN_S: "25"
  TICKWELL_LOG_STORE: s3://logs
  AWS_ENDPOINT_URL: http://minio:9000
  AWS_ACCESS_KEY_ID: tickwell
  AWS_SECRET_ACCESS_KEY: ${MINIO_PASSWORD:?put it in .env}

x-tickwell: &tickwell
  build: {context: .., dockerfile: deploy/Dockerfile}
  environment: *environment
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]

x-role: &role
  <<: *tickwell
  restart: unless-stopped
  depends_on:
    migrate: {condition: service_completed_successfully}
    minio: {condition: service_started}
  healthcheck: {test: [CMD, tickwell, alive], interval: 15s, start_period: 30s}

services:
  migrate:
    <<: *tickwell
    command: [migrate]
    depends_on:
      postgres: {condition: service_healthy}

  api:
    <<: *role
    command: [api, --host, 0.0.0.0]
    environment:
      <<: *environment
      TICKWELL_ADMIN_TOKEN: ${TICKWELL_ADMIN_TOKEN:?put it in .env}
    ports: ["127.0.0.1:8420:8420"]
    healthcheck:
      test: [CMD, python, -c, "import httpx; httpx.get('http://127.0.0.1:8420/readyz').raise_for_status()"]
      interval: 15s
      start_period: 30s

  scheduler:
    <<: *role
    command: [scheduler]
    deploy: {replicas: 2}

  # For container jobs, give workers a Docker engine with TICKWELL_DOCKER_URL.
  worker:
    <<: *role
    command: [worker]
    deploy: {replicas: 2}
    stop_grace_period: 45s  # TICKWELL_DRAIN_S, and 20 s to hand back what is left

  postgres:
    image: postgres:17
    command: [postgres, -c, max_connections=300, -c, shared_buffers=1GB, -c, max_wal_size=4GB, -c, autovacuum_naptime=10s]
    environment:
      POSTGRES_USER: tickwell
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?put it in .env}
    volumes: ["postgres:/var/lib/postgresql/data"]
    shm_size: 256mb
    restart: unless-stopped
    healthcheck: {test: [CMD, pg_isready, --host, 127.0.0.1], interval: 2s, retries: 30}

  # MinIO has withdrawn its own images, so this one holds conda-forge's build.
  minio:
    build:
      dockerfile_inline: |
        FROM mambaorg/micromamba:2
        RUN micromamba install --yes --name base --channel conda-forge minio-server \
            && micromamba clean --all --yes && mkdir /home/mambauser/data
    working_dir: /home/mambauser
    # A folder at the top of its drive is a bucket.
    command: [sh, -c, "mkdir -p data/logs && exec minio server data"]
    environment:
      MINIO_ROOT_USER: tickwell
      MINIO_ROOT_PASSWORD: ${MINIO_PASSWORD:?put it in .env}
      MINIO_BROWSER: "off"
      MINIO_UPDATE: "off"
    volumes: ["minio:/home/mambauser/data"]
    restart: unless-stopped

volumes:
  postgres:
  minio:
