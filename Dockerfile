ARG BASE=node:20.20.2-bookworm-slim

FROM ${BASE} AS build
WORKDIR /app
COPY package.json package-lock.json ./
RUN npm ci --ignore-scripts
COPY tsconfig.json tsconfig.build.json ./
COPY src src
COPY clients/typescript clients/typescript
RUN npm run build && npm prune --omit=dev --ignore-scripts

FROM ${BASE}
# The server compiles its kernels as it runs.
RUN apt-get update \
  && apt-get install --yes --no-install-recommends gcc libc6-dev \
  && rm -rf /var/lib/apt/lists/* \
  && useradd --create-home --uid 10001 tensorwire
WORKDIR /app
COPY --from=build /app/package.json ./
COPY --from=build /app/node_modules node_modules
COPY --from=build /app/dist dist
USER 10001
ENV HOME=/home/tensorwire TENSORWIRE_HOST=0.0.0.0
EXPOSE 7420
ENTRYPOINT ["node", "dist/cli/main.js"]
CMD ["serve"]
