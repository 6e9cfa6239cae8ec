# Two proxies that serve the same crawls, with their state in Valkey.
#
#   SPIDERGATE_ADMIN_TOKEN=choose-one docker compose -f deploy/compose.yaml up
name: spidergate

x-proxy: &proxy
  build: ..
  restart: unless-stopped
  stop_grace_period: 40s
  environment:
    SPIDERGATE_REDIS_URL: redis://valkey:6379
    SPIDERGATE_ADMIN_TOKEN: ${SPIDERGATE_ADMIN_TOKEN:?set it to a secret}
    # The ports below are published on loopback only, and Docker forwards them from this network.
    SPIDERGATE_CLIENT_NETWORKS: 172.30.77.0/24
  volumes:
    # With Redis this holds only the CA, which the first proxy to start makes and both then share.
    - ca:/data
    - ../config.json:/etc/spidergate/config.json:ro
  depends_on:
    valkey:
      condition: service_healthy

services:
  proxy-a:
    <<: *proxy
    ports: ["127.0.0.1:8080:8080", "127.0.0.1:8081:8081"]
  proxy-b:
    <<: *proxy
    ports: ["127.0.0.1:8090:8080", "127.0.0.1:8091:8081"]
  valkey:
    image: valkey/valkey:9
    restart: unless-stopped
    command: ["valkey-server", "--appendonly", "yes", "--maxmemory-policy", "noeviction"]
    volumes:
      - state:/data
    healthcheck:
      test: ["CMD", "valkey-cli", "ping"]
      interval: 2s

networks:
  default:
    ipam:
      config:
        - subnet: 172.30.77.0/24

volumes:
  ca:
  state:
