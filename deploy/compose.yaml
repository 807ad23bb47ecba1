# TENSORWIRE_TOKEN=secret docker compose -f deploy/compose.yaml up --build
name: tensorwire

services:
  tensorwire:
    build: ..
    environment:
      TENSORWIRE_TOKEN: ${TENSORWIRE_TOKEN:?choose a token and set TENSORWIRE_TOKEN}
      TENSORWIRE_STORAGE: /home/tensorwire/.local/share/tensorwire
    ports:
      # TLS is not set up here, so only this machine is let in until you say otherwise.
      - 127.0.0.1:7420:7420
    volumes:
      # Checkpoints, datasets and published functions.
      - storage:/home/tensorwire/.local/share/tensorwire
      - kernels:/home/tensorwire/.cache
    # The C compiler writes its temporary files there.
    tmpfs: /tmp
    read_only: true
    cap_drop: [ALL]
    security_opt: [no-new-privileges:true]
    # The server's --drain-timeout, and then time to save its sessions.
    stop_grace_period: 120s
    restart: unless-stopped

volumes:
  storage:
  kernels:
