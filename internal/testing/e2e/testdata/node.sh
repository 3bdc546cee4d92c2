#!/bin/sh
# Starts containerd and a kubelet. Run it inside isolate.sh, whose end also stops them.
# The arguments are a folder of image archives and a kubeconfig file.
set -eu
images=$1 kubeconfig=$2
cd /run

# Each pod gets a network of its own, from which it can reach the node. Debian keeps the plug-ins outside of PATH.
plugins=$(dirname "$(command -v ptp || echo /usr/lib/cni/ptp)")
mkdir networks
cat >networks/pods.conflist <<EOF
{"cniVersion": "0.4.0", "name": "pods", "plugins": [
  {"type": "ptp", "ipam": {"type": "host-local", "subnet": "198.51.100.0/24", "routes": [{"dst": "0.0.0.0/0"}]}}]}
EOF

cat >containerd.toml <<EOF
version = 2
[plugins."io.containerd.grpc.v1.cri"]
  sandbox_image = "task:latest"
  restrict_oom_score_adj = true
  disable_apparmor = true
  stream_server_address = "127.0.0.1"
  containerd.snapshotter = "native"
  cni.bin_dir = "$plugins"
  cni.conf_dir = "/run/networks"
EOF
containerd --config containerd.toml >/var/log/containerd.log 2>&1 &
until [ -S containerd/containerd.sock ]; do sleep 0.1; done
for image in "$images"/*.tar; do
	ctr -n k8s.io images import --snapshotter native "$image"
done

cat >kubelet.yaml <<EOF
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
# The API server reads the logs of pods here. Nothing outside of isolate.sh's network can reach this address.
address: 192.0.2.1
authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
healthzPort: 0
cgroupDriver: cgroupfs
cgroupsPerQOS: false
enforceNodeAllocatable: []
makeIPTablesUtilChains: false
protectKernelDefaults: true
oomScoreAdj: 0
failSwapOn: false
localStorageCapacityIsolation: false
evictionHard: {memory.available: 1Mi}
resolvConf: ""
EOF
kubelet --config kubelet.yaml --kubeconfig "$kubeconfig" --hostname-override node --node-ip 192.0.2.1 >"$images/kubelet.log" 2>&1 &
