#!/bin/sh
# Makes a base for the Dockerfile with no image registry: minimal Debian 12, plus this machine's
# Node, npm and trusted certificates. Needs root, debootstrap and buildah.
set -eu
name=${1:?usage: scripts/base-image.sh IMAGE_NAME}
buildah() { command buildah --storage-driver vfs "$@"; }

container=$(buildah from scratch)
trap 'buildah rm "$container" >/dev/null' EXIT
root=$(buildah mount "$container")

debootstrap --variant=minbase bookworm "$root" >/dev/null
# Debian's slim images leave these out too.
(cd "$root" && rm -rf var/cache/apt/* var/lib/apt/lists/* usr/share/doc usr/share/locale)

cp "$(node --print process.execPath)" "$root/usr/local/bin/node"
cp -R "$(dirname "$(readlink -f "$(command -v npm)")")/.." "$root/usr/local/lib/npm"
ln -s ../lib/npm/bin/npm-cli.js "$root/usr/local/bin/npm"
cp /etc/ssl/certs/ca-certificates.crt "$root/usr/local/etc/"

buildah config \
  --env PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin \
  --env NODE_EXTRA_CA_CERTS=/usr/local/etc/ca-certificates.crt \
  --env npm_config_registry="$(npm config get registry)" \
  "$container"
buildah commit --quiet --format docker "$container" "$name"
