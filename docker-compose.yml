# Set SWITCHGEAR_TOKENS (name:role:secret) in the environment or in .env, then: docker compose up --build
name: switchgear

services:
  redis:
    image: redis:8-alpine
    # Holds, patches and the audit log last only as long as Redis's data, so it persists and never evicts.
    command: [redis-server, --appendonly, "yes", --maxmemory-policy, noeviction]
    ports:
      # This Redis has no password: keep it on loopback.
      - 127.0.0.1:${REDIS_PORT:-6379}:6379
    volumes:
      - redis-data:/data
    healthcheck:
      test: [CMD-SHELL, redis-cli ping | grep -q PONG]
      interval: 2s
      timeout: 2s
      retries: 30
    restart: unless-stopped

  server:
    build: .
    environment:
      REDIS_URL: redis://redis:6379
      SWITCHGEAR_NAMESPACE: ${SWITCHGEAR_NAMESPACE:-sg}
      SWITCHGEAR_TOKENS: ${SWITCHGEAR_TOKENS:?set it to name:role:secret, where role is viewer or operator}
    ports:
      - 127.0.0.1:${SWITCHGEAR_PORT:-7420}:7420
    depends_on:
      redis:
        condition: service_healthy
    healthcheck:
      test: [CMD, node, -e, "fetch('http://127.0.0.1:7420/readyz').then((r) => process.exit(r.ok ? 0 : 1))"]
      interval: 5s
      timeout: 3s
      start_period: 10s
    init: true
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    restart: unless-stopped

  # Set SWITCHGEAR_SIDECAR_TOKEN too, then: docker compose --profile sidecar up --build
  sidecar:
    profiles: [sidecar]
    build: .
    command: [sidecar, --config, /etc/switchgear/switchgear.yaml, --host, 0.0.0.0]
    environment:
      REDIS_URL: redis://redis:6379
      SWITCHGEAR_NAMESPACE: ${SWITCHGEAR_NAMESPACE:-sg}
      SWITCHGEAR_SIDECAR_TOKEN: ${SWITCHGEAR_SIDECAR_TOKEN:-}
    volumes:
      # The folder, since the mount of a single file does not follow an editor that replaces it.
      - ./deploy:/etc/switchgear:ro
    ports:
      - 127.0.0.1:${SWITCHGEAR_SIDECAR_PORT:-7422}:7422
    depends_on:
      redis:
        condition: service_healthy
    healthcheck:
      test: [CMD, node, -e, "fetch('http://127.0.0.1:7422/readyz').then((r) => process.exit(r.ok ? 0 : 1))"]
      interval: 5s
      timeout: 3s
      start_period: 10s
    # It may take 25 s to drain.
    stop_grace_period: 30s
    init: true
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    restart: unless-stopped

volumes:
  redis-data:
