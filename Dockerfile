# Any Debian image with Node 20+ and npm.
ARG BASE=node:20.20.2-bookworm-slim

FROM ${BASE} AS build
WORKDIR /app
COPY package.json package-lock.json ./
# The CPU needs none of our optional packages, but --omit=optional would take koffi's library too.
RUN npm pkg delete optionalDependencies && npm ci --ignore-scripts --no-audit
COPY tsconfig*.json ./
COPY src src
COPY clients/typescript clients/typescript
RUN npm run build && npm prune --omit=dev --ignore-scripts --no-audit

FROM ${BASE}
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
ENV HOME=/home/tensorwire TENSORWIRE_HOST=0.0.0.0 TENSORWIRE_PORT=7420
# Proves the compiler, and leaves the float32 kernels ready for CPUs like the one that builds.
RUN tensorwire doctor

EXPOSE 7420
HEALTHCHECK --interval=30s --timeout=10s --start-period=30s \
  CMD ["node", "--eval", "fetch(`http://127.0.0.1:${process.env.TENSORWIRE_PORT}/healthz`).then((reply) => process.exit(reply.ok ? 0 : 1))"]
ENTRYPOINT ["tensorwire"]
CMD ["serve"]
