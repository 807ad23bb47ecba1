# Any Debian image with Node 20+ and npm.
ARG BASE=node:20.20.2-bookworm-slim
# Only the target `cuda` uses it.
ARG CUDA=nvidia/cuda:12.9.1-runtime-ubuntu22.04

FROM ${BASE} AS build
WORKDIR /app
COPY package.json package-lock.json ./
# The CPU needs none of our optional packages, but --omit=optional would take koffi's library too.
RUN npm pkg delete optionalDependencies && npm ci --ignore-scripts --no-audit
COPY tsconfig*.json ./
COPY src src
COPY clients/typescript clients/typescript
RUN npm run build && npm prune --omit=dev --ignore-scripts --no-audit

FROM ${BASE} AS cpu
# The server compiles its kernels as it runs. They use neither sanitizers nor link-time optimisation.
RUN apt-get update \
  && apt-get install --yes --no-install-recommends gcc libc6-dev \
  && rm -rf /var/lib/apt/lists/* /var/cache/apt/* \
  && rm -f /usr/bin/*lto-dump* /usr/lib/gcc/*/*/lto1 /usr/lib/gcc/*/*/lib*san.a /usr/lib/*/lib*san.so* \
  && useradd --create-home --uid 10001 tensorwire \
  && ln -s /app/dist/cli/main.js /usr/local/bin/tensorwire
COPY --from=build /app/package.json /app/
COPY --from=build /app/node_modules /app/node_modules
COPY --from=build /app/dist /app/dist

USER 10001
WORKDIR /home/tensorwire
# Beyond loopback the server needs a token, so run it with TENSORWIRE_TOKEN or TENSORWIRE_TOKENS_FILE.
ENV HOME=/home/tensorwire TENSORWIRE_HOST=0.0.0.0 TENSORWIRE_PORT=7420
# Where a server with no root keeps its functions anyway. A new volume takes the folder's owner.
ENV TENSORWIRE_STORAGE=/home/tensorwire/.local/share/tensorwire
RUN mkdir -p "$TENSORWIRE_STORAGE"
# Proves the compiler, and leaves the float32 kernels ready for CPUs like the one that builds.
RUN tensorwire doctor

EXPOSE 7420
# The certificate, if there is one, is not for this address.
HEALTHCHECK --interval=30s --timeout=10s --start-period=30s \
  CMD ["node", "--eval", "const { TENSORWIRE_PORT: port, TENSORWIRE_TLS_CERT: tls } = process.env; require(tls ? 'https' : 'http').get({ host: '127.0.0.1', port, path: '/healthz', rejectUnauthorized: false }, (reply) => process.exit(reply.statusCode === 200 ? 0 : 1))"]
ENTRYPOINT ["tensorwire"]
CMD ["serve"]

FROM ${CUDA} AS nvidia

# Unverified: it has never run on a GPU. NVIDIA's container toolkit mounts the driver.
FROM cpu AS cuda
COPY --from=nvidia \
  /usr/local/cuda/lib64/libnvrtc.so.12 /usr/local/cuda/lib64/libnvrtc-builtins.so.12.9 \
  /usr/local/cuda/lib64/libcublas.so.12 /usr/local/cuda/lib64/libcublasLt.so.12 /opt/cuda/
ENV LD_LIBRARY_PATH=/opt/cuda:/usr/local/nvidia/lib64 TENSORWIRE_DEVICE=CUDA:0 \
  NVIDIA_VISIBLE_DEVICES=all NVIDIA_DRIVER_CAPABILITIES=compute

# For deploy/mpi-job.yaml, in which mpiexec starts each task over ssh.
FROM cpu AS mpi
USER root
# Host keys that are made at installation would be known to all who pull the image.
RUN apt-get update \
  && apt-get install --yes --no-install-recommends mpich openssh-client openssh-server \
  && rm -rf /var/lib/apt/lists/* /var/cache/apt/* /etc/ssh/ssh_host_*
COPY deploy/ssh/client.conf /etc/ssh/ssh_config.d/tensorwire.conf
COPY deploy/ssh/server.conf /etc/ssh/sshd_config.d/tensorwire.conf
USER 10001

# The last stage is the default.
FROM cpu
