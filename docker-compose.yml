# Temporal on PostgreSQL with its UI, and Zonegate against the cluster of a kubeconfig. It is for
# trials: Temporal has no authentication here. See docs/install.md.
name: zonegate

x-zonegate: &zonegate
  build: .
  restart: unless-stopped
  stop_grace_period: 30s
  read_only: true
  cap_drop: [ALL]
  # Whoever may read the kubeconfig.
  user: ${ZONEGATE_USER:-1000:1000}
  environment:
    KUBECONFIG: /run/secrets/kubeconfig
    TEMPORAL_ADDRESS: temporal:7233
  secrets: [kubeconfig]
  depends_on:
    temporal: { condition: service_healthy }
  healthcheck:
    test:
      - CMD
      - node
      - --eval
      - "fetch('http://127.0.0.1:8001/ready').then(({ ok }) => process.exit(ok ? 0 : 1))"
    interval: 10s
    start_period: 30s

services:
  postgresql:
    image: postgres:16
    restart: unless-stopped
    environment:
      POSTGRES_USER: temporal
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:-temporal}
    volumes: ['postgresql:/var/lib/postgresql/data']
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=temporal]
      interval: 2s
      retries: 30

  temporal:
    image: temporalio/auto-setup:1.29.1
    restart: unless-stopped
    environment:
      DB: postgres12
      DB_PORT: '5432'
      POSTGRES_SEEDS: postgresql
      POSTGRES_USER: temporal
      POSTGRES_PWD: ${POSTGRES_PASSWORD:-temporal}
      DEFAULT_NAMESPACE_RETENTION: 720h
      DYNAMIC_CONFIG_FILE_PATH: config/dynamicconfig/zonegate.yaml
      TEMPORAL_ADDRESS: temporal:7233
    volumes:
      - ./deploy/temporal-dynamic-config.yaml:/etc/temporal/config/dynamicconfig/zonegate.yaml:ro
    ports: ['127.0.0.1:7233:7233']
    depends_on:
      postgresql: { condition: service_healthy }
    healthcheck:
      test: [CMD, temporal, operator, namespace, describe, --namespace=default]
      interval: 5s
      retries: 30

  temporal-ui:
    image: temporalio/ui:2.34.0
    restart: unless-stopped
    environment:
      TEMPORAL_ADDRESS: temporal:7233
    ports: ['127.0.0.1:8233:8080']
    depends_on:
      temporal: { condition: service_healthy }

  worker:
    <<: *zonegate
    command: [worker, '--namespace=${ZONEGATE_NAMESPACE:-default}']

  webhook:
    <<: *zonegate
    command:
      - webhook
      - --namespace=${ZONEGATE_NAMESPACE:-default}
      - --tls-secret=zonegate-self-signed
      - --tls-dns-name=${ZONEGATE_HOST:-host.docker.internal}
    ports: ['${ZONEGATE_LISTEN:-127.0.0.1}:8443:8443']

secrets:
  kubeconfig:
    file: ${ZONEGATE_KUBECONFIG:-~/.kube/config}

volumes:
  postgresql:
