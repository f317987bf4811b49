# Before the first start, set a password and make a key: the API does not start without one.
#
#   echo "POSTGRES_PASSWORD=$(openssl rand -hex 24)" > .env
#   docker compose run --rm worker keys create my-team
#   docker compose up --detach --scale worker=2
name: ordfit

x-ordfit: &ordfit
  build: .
  init: true
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  environment:
    ORDFIT_DATABASE_URL: postgresql://ordfit@postgres/ordfit
    ORDFIT_REDIS_URL: redis://redis:6379/0
    # For each worker, which would otherwise claim all the host's cores. Four run one fit's chains at once.
    ORDFIT_CORES: ${ORDFIT_CORES:-4}
    # Apart from the URL, so that the password may hold any character.
    PGPASSWORD: &password ${POSTGRES_PASSWORD:?choose a password for the database and put it in .env}
  depends_on:
    migrate: {condition: service_completed_successfully}
    redis: {condition: service_healthy}

x-probe: &probe
  interval: 5s
  timeout: 5s
  retries: 6
  start_period: 30s

services:
  postgres:
    image: postgres:18
    restart: unless-stopped
    command:
      - postgres
      # Enough for the API and for 32 workers of four cores.
      - --max_connections=500
      # By default the log quotes a failed statement and the row at fault, which would be users' data.
      - --log_error_verbosity=terse
      - --log_min_error_statement=panic
      - --default_toast_compression=lz4
    shm_size: 256mb
    environment:
      POSTGRES_USER: ordfit
      POSTGRES_PASSWORD: *password
    volumes: ["database:/var/lib/postgresql"]
    networks: [backend]
    healthcheck:
      <<: *probe
      # Over TCP, since the server that only sets up a new volume answers on the socket.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=ordfit]

  redis:
    image: redis:8
    restart: unless-stopped
    command: [redis-server, --save, "", --maxmemory-policy, noeviction]
    networks: [backend]
    healthcheck:
      <<: *probe
      test: [CMD, redis-cli, ping]

  migrate:
    <<: *ordfit
    command: [migrate]
    restart: "no"
    networks: [backend]
    depends_on:
      postgres: {condition: service_healthy}

  api:
    <<: *ordfit
    command: [api, --host, 0.0.0.0]
    ports: ["127.0.0.1:${ORDFIT_PORT:-8000}:8000"]
    networks: [backend, default]
    healthcheck:
      <<: *probe
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/readyz')"]

  worker:
    <<: *ordfit
    command: [worker]
    stop_grace_period: 30s
    networks: [backend]
    healthcheck:
      <<: *probe
      # The reconciler touches the worker's lock files in each round.
      test: [CMD-SHELL, "find /tmp/ordfit-worker-* -name core-0 -mmin -1 | grep -q ."]

networks:
  backend:
    internal: true

volumes:
  database:
