# MLflow with PostgreSQL and S3 storage on one host. Start it with ./up, which makes the passwords.
name: trnlab-tracking

x-service: &service
  restart: unless-stopped
  init: true
  security_opt: ["no-new-privileges:true"]
  logging: {driver: local}

x-database-login: &database-login
  PGUSER: mlflow
  PGPASSWORD: ${DATABASE_PASSWORD:?run ./up, which makes the passwords}
  PGDATABASE: postgres
  PGPORT: "5432"

x-storage-login: &storage-login
  AWS_ACCESS_KEY_ID: mlflow
  AWS_SECRET_ACCESS_KEY: ${STORAGE_PASSWORD:?run ./up, which makes the passwords}

services:
  database:
    <<: *service
    image: postgres:18
    user: postgres
    entrypoint: [sh, /start/database.sh]
    stop_signal: SIGINT
    environment:
      <<: *database-login
      LISTEN: 0.0.0.0
      PGDATA: /var/lib/postgresql/18/docker
    volumes: ["./start:/start:ro", "database:/var/lib/postgresql"]
    networks: [private]
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1]
      interval: 5s
      start_period: 1m

  storage:
    <<: *service
    image: chrislusf/seaweedfs:4.18
    entrypoint: [sh, /start/storage.sh]
    stop_grace_period: 1m
    environment:
      <<: *storage-login
      LISTEN: 0.0.0.0
      PORT: "8333"
      DATA: /data
    volumes: ["./start:/start:ro", "storage:/data"]
    networks: [private]

  mlflow:
    <<: *service
    build: .
    entrypoint: [sh, /start/mlflow.sh]
    environment:
      <<: [*database-login, *storage-login]
      LISTEN: 0.0.0.0
      PORT: "5000"
      WORKERS: ${WORKERS:-4}
      PUBLIC_HOST: ${PUBLIC_HOST:-localhost}
      PGHOST: database
      MLFLOW_S3_ENDPOINT_URL: http://storage:8333
      MLFLOW_AUTH_ADMIN_PASSWORD: ${ADMIN_PASSWORD:?run ./up, which makes the passwords}
      MLFLOW_FLASK_SERVER_SECRET_KEY: ${SESSION_KEY:?run ./up, which makes the passwords}
    volumes: ["./start:/start:ro"]
    networks: [private, public]
    ports: ["127.0.0.1:${LOCAL_PORT:-5000}:5000"]
    depends_on:
      database: {condition: service_healthy}
      storage: {condition: service_started}
    healthcheck:
      test: [CMD, python, -c, "import os, urllib.request as web; web.urlopen(f'http://127.0.0.1:{os.environ[\"PORT\"]}/health')"]
      interval: 10s
      start_period: 3m

  # Passwords must not cross a network in the clear, so other machines come in through TLS.
  https:
    <<: *service
    profiles: [https]
    image: caddy:2.10
    command: [caddy, reverse-proxy, --from, "${PUBLIC_HOST:-localhost}", --to, "mlflow:5000"]
    volumes: ["certificates:/data"]
    networks: [public]
    ports: ["80:80", "443:443"]

networks:
  private: {internal: true}
  public:

volumes:
  database:
  storage:
  certificates:
