# A Dask cluster on this machine. docs/clusters.md lists the settings.
#
#   docker compose up --detach --build --scale worker=4
#   docker compose run --rm client submit jobs/quickstart.toml
#
# The dashboard is at http://127.0.0.1:8787, and the results appear in ./results.

x-results: &results ${SURE_DIST_RESULTS:-./results}:/study/results

x-common: &common
  image: ${SURE_DIST_IMAGE:-sure-dist}
  pull_policy: never  # The service "prepare" builds it.
  user: ${SURE_DIST_UID:-1000}:${SURE_DIST_GID:-1000}
  init: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  environment:
    DASK_SCHEDULER_ADDRESS: tls://scheduler:8786
    # One file holds the certificate and its key. The cluster talks only to those who have it.
    DASK_DISTRIBUTED__COMM__REQUIRE_ENCRYPTION: "True"
    DASK_DISTRIBUTED__COMM__TLS__CA_FILE: /keys/cluster.pem
    DASK_DISTRIBUTED__COMM__TLS__SCHEDULER__CERT: /keys/cluster.pem
    DASK_DISTRIBUTED__COMM__TLS__WORKER__CERT: /keys/cluster.pem
    DASK_DISTRIBUTED__COMM__TLS__CLIENT__CERT: /keys/cluster.pem
    # HTTP has no login, so it serves only the dashboard, counts and health checks.
    DASK_DISTRIBUTED__SCHEDULER__HTTP__ROUTES: >-
      ["distributed.http.scheduler.json", "distributed.http.health", "distributed.http.statics"]
    DASK_DISTRIBUTED__WORKER__HTTP__ROUTES: '["distributed.http.health"]'
    DASK_DISTRIBUTED__SCHEDULER__WORKER_TTL: 7s
    XDG_CACHE_HOME: /cache/${SURE_DIST_UID:-1000}
    # For s3:// stores: passed on from your environment, if they are set there.
    AWS_ACCESS_KEY_ID:
    AWS_SECRET_ACCESS_KEY:
    AWS_SESSION_TOKEN:
    AWS_DEFAULT_REGION:
    AWS_ENDPOINT_URL:
  # The scheduler needs the results too, since it looks after detached jobs.
  volumes: [*results, "kernels:/cache", "keys:/keys:ro"]

services:
  # Makes the keys, if there are none or their year is over. It hands them to the cluster's user, with the results
  # folder if Docker has created that as root's, and exits.
  prepare:
    image: ${SURE_DIST_IMAGE:-sure-dist}
    build:
      context: .
      args:
        BASE_IMAGE:
    user: root
    cap_drop: [ALL]
    cap_add: [CHOWN]
    network_mode: none
    volumes: [*results, "keys:/keys"]
    command:
      - sh
      - -ec
      - |
        umask 077
        find /keys -name cluster.pem -mtime +364 -delete
        test -s /keys/cluster.pem || python -c 'import distributed; keys = distributed.Security.temporary()
        print(keys.tls_client_cert, keys.tls_client_key, sep="")' >/keys/cluster.pem
        chown ${SURE_DIST_UID:-1000}:${SURE_DIST_GID:-1000} /keys/cluster.pem
        chown --from=0 ${SURE_DIST_UID:-1000}:${SURE_DIST_GID:-1000} /study/results

  scheduler:
    <<: *common
    command: dask scheduler --protocol tls --host scheduler --port 8786 --dashboard-address 0.0.0.0:8787
    restart: unless-stopped
    depends_on:
      prepare: { condition: service_completed_successfully }
    ports:
      - 127.0.0.1:${SURE_DIST_PORT:-8786}:8786
      - 127.0.0.1:${SURE_DIST_DASHBOARD_PORT:-8787}:8787
    healthcheck: &healthcheck
      test: [CMD, python, -c, "import urllib.request as r; r.build_opener(r.ProxyHandler({})).open('http://127.0.0.1:8787/health')"]
      interval: 5s
      timeout: 10s
      retries: 6
      start_period: 60s

  # One core each. A worker that loses its scheduler exits, even with status 0, and Docker starts a new one.
  # Without --interface, one that started while the network was away would later join under a loopback address.
  worker:
    <<: *common
    command: >-
      dask worker --protocol tls --nthreads 1 --no-nanny --memory-limit 0 --interface eth0 --death-timeout 60
      --no-dashboard --dashboard-address 127.0.0.1:8787
    restart: unless-stopped
    depends_on:
      scheduler: { condition: service_healthy }
    healthcheck: *healthcheck

  # The sure-dist command, for "docker compose run". Its profile keeps "up" from starting it.
  client:
    <<: *common
    profiles: [client]
    entrypoint: [sure-dist]
    command: [--help]
    volumes: [*results, "kernels:/cache", "keys:/keys:ro", "${SURE_DIST_JOBS:-./jobs}:/study/jobs:ro"]

volumes:
  # Kernels are compiled once, by whichever worker needs them first.
  kernels:
  keys:
