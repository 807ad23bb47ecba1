#!/usr/bin/env bash
# Runs a command beside some make-believe machines, host0, host1 and so on, on which the mpiexec of
# MPICH or Open MPI can start tasks. Each has its own name and network, and a limited link to a switch.
#
#   HOSTS=2 RATE=1gbit scripts/hosts.sh mpiexec -hosts host0,host1 -n 2 hostname
#
# `on-host HOST COMMAND` stands in for ssh. All of it lives in namespaces that end with the command,
# so the machine's own network is neither changed nor reachable. It needs Linux and iproute2.
set -euo pipefail
export PATH="$PATH:/usr/sbin"

if [[ $$ != 1 ]]; then
  exec unshare --map-root-user --net --uts --mount-proc --pid --fork --kill-child "$0" "$@"
fi

mount -t tmpfs none /run
mkdir /run/bin
cat >/run/bin/on-host <<'END'
#!/bin/sh
while [ "${1#-}" != "$1" ]; do shift; done
host=$1
shift
exec nsenter --net="/run/netns/$host" unshare --uts --mount \
  sh -c "hostname $host && mount -t sysfs none /sys && mount -t tmpfs none /dev/shm && $*"
END
chmod +x /run/bin/on-host

hostname switch
printf '127.0.0.1 localhost\n10.77.0.1 switch\n' >/run/hosts
ip link set lo up
ip link add switch type bridge
ip address add 10.77.0.1/16 dev switch
ip link set switch up
limit=(root tbf rate "${RATE:-1gbit}" burst 128kb latency 20ms)
for ((at = 0; at < ${HOSTS:-2}; at++)); do
  host=host$at address=10.77.1.$((at + 1))
  echo "$address $host" >>/run/hosts
  ip netns add "$host"
  ip link add "$host" type veth peer name eth0 netns "$host"
  ip link set "$host" master switch up
  ip -netns "$host" address add "$address/16" dev eth0
  ip -netns "$host" link set lo up
  ip -netns "$host" link set eth0 up
  tc qdisc add dev "$host" "${limit[@]}"
  tc -netns "$host" qdisc add dev eth0 "${limit[@]}"
done
mount --bind /run/hosts /etc/hosts
mount -t sysfs none /sys

export PATH="/run/bin:$PATH"
export HYDRA_LAUNCHER=ssh HYDRA_LAUNCHER_EXEC=/run/bin/on-host
export PRTE_MCA_plm_ssh_agent=/run/bin/on-host OMPI_MCA_plm_rsh_agent=/run/bin/on-host
export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
# The hosts share a kernel, so UCX would otherwise go round the link through shared memory.
export UCX_TLS=tcp,self
# As the first process, this shell must stay, to collect those that lose their parents.
"$@" || exit
