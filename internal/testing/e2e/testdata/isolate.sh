#!/bin/sh
# Runs a command with a network, mounts, processes and cgroups of its own, so that a kubelet there changes nothing of the machine.
set -eu
# These include the hierarchies that have only a name, such as name=systemd. runc needs them all to run a probe.
controllers=$(sed -n 's/^[0-9]*:\([a-z_,=]*\):.*/\1/p' /proc/self/cgroup)

if [ "$1" != --inside ]; then
	groups=
	for c in $controllers; do
		own=/sys/fs/cgroup/${c#name=}$(sed -n "s/^[0-9]*:$c://p" /proc/self/cgroup)
		mkdir "$own/node-$$"
		groups="$groups $own/node-$$"
		if [ "$c" = cpuset ]; then
			cat "$own/cpuset.cpus" >"$own/node-$$/cpuset.cpus"
			cat "$own/cpuset.mems" >"$own/node-$$/cpuset.mems"
		fi
	done
	trap 'sleep 1; find $groups -depth -type d -exec rmdir {} +' EXIT
	sh -c 'for g in $0; do echo $$ >"$g/cgroup.procs"; done; exec unshare -n -m -C -u -p -f --kill-child --mount-proc sh "$@"' "$groups" "$0" --inside "$@"
	exit
fi
shift

for dir in /run /var/lib /var/log /opt /usr/libexec /sys/fs/cgroup; do
	mount -t tmpfs tmpfs "$dir"
done
for c in $controllers; do
	mkdir "/sys/fs/cgroup/${c#name=}"
	mount -t cgroup -o "$c" cgroup "/sys/fs/cgroup/${c#name=}"
done
# The kubelet insists on these machine-wide kernel settings. Files are mounted over them, so that the real ones stay as they are.
for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
	file=$(mktemp -p /run)
	echo "${setting#*=}" >"$file"
	mount --bind "$file" "/proc/sys/${setting%=*}"
done
ip link set lo up
ip link add node type veth peer name nowhere
ip address add 192.0.2.1/24 dev node
ip link set node up
"$@"
