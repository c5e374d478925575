# A server, a worker, PostgreSQL and Redis on one machine. docs/guides/server/production.md has the steps.
name: agentserve

x-node: &node
  build: ..
  restart: unless-stopped
  # Running tools get 20 s to finish.
  stop_grace_period: 45s
  # Model keys and any other setting go in this file too.
  env_file: .env
  environment:
    DATABASE_URL: postgresql://agentserve:${POSTGRES_PASSWORD:?Set it in deploy/.env}@postgres/agentserve
    REDIS_URL: redis://:${REDIS_PASSWORD:?Set it in deploy/.env}@redis
    AGENTSERVE_SECRET_KEY: ${AGENTSERVE_SECRET_KEY:?Set it in deploy/.env}
    AGENTSERVE_PUBLIC_URL: ${AGENTSERVE_PUBLIC_URL:-http://localhost:3000}
  volumes:
    - state:/var/lib/agentserve
  depends_on:
    postgres:
      condition: service_healthy
    redis:
      condition: service_started

services:
  server:
    <<: *node
    # To restart several workers in turn: docker compose exec server sh -c 'kill -HUP 1'
    command: [serve, --no-turns, --workers, "${SERVER_WORKERS:-1}"]
    ports:
      # For a reverse proxy on this machine, which adds TLS.
      - 127.0.0.1:3000:3000

  worker:
    <<: *node
    command: [worker, --pool, default, --pool, cloud]

  postgres:
    # No newer than the image's pg_dump, which `agentserve backup` runs.
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: agentserve
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?Set it in deploy/.env}
    volumes:
      - database:/var/lib/postgresql/data
    healthcheck:
      # Over TCP, which stays closed while the database is first made.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, agentserve]
      interval: 5s
      retries: 24

  redis:
    image: redis:7
    restart: unless-stopped
    # It carries only hints, so it keeps nothing.
    command: [redis-server, --save, "", --requirepass, "${REDIS_PASSWORD:?Set it in deploy/.env}"]

volumes:
  state:
  database:
