# The daemon and a broker. In this folder: docker compose up --build --detach
name: iobt-edge

x-service: &service
  restart: unless-stopped
  read_only: true
  tmpfs: [/tmp]
  security_opt: ["no-new-privileges:true"]
  logging:
    driver: local # it rotates, and the default does not

services:
  iobt-edge:
    <<: *service
    build:
      context: ../..
      dockerfile: deploy/docker/Dockerfile
    image: iobt-edge
    pull_policy: build # the name is not ours in any registry
    depends_on: [mosquitto]
    cap_drop: [ALL]
    environment:
      IOBT_EDGE_CONFIG: /etc/iobt-edge/config.toml
    volumes:
      - ./config.toml:/etc/iobt-edge/config.toml:ro
      - state:/var/lib/iobt-edge
      - cache:/var/cache/iobt-edge

  mosquitto:
    <<: *service
    image: eclipse-mosquitto:2
    ports:
      # The broker asks for no password, and Docker's ports bypass a host's firewall.
      # docs/install.md says how to let in sensors from the network.
      - 127.0.0.1:1883:1883
    volumes:
      - ./mosquitto:/mosquitto/config:ro
      - broker:/mosquitto/data

volumes:
  state:
  cache:
  broker:
