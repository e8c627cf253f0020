kubeProxyReplacement: true
# Talos's own balancer of the API servers. Without kube-proxy, the Service has no address at first.
k8sServiceHost: localhost
k8sServicePort: 7445
ipam:
  mode: kubernetes
# Talos has mounted these already.
cgroup:
  autoMount:
    enabled: false
  hostRoot: /sys/fs/cgroup
# Cilium's usual list also has SYS_MODULE, which Talos gives no container.
securityContext:
  capabilities:
    ciliumAgent: [CHOWN, DAC_OVERRIDE, FOWNER, IPC_LOCK, KILL, NET_ADMIN, NET_RAW, SETGID, SETUID, SYS_ADMIN, SYS_RESOURCE]
    cleanCiliumState: [NET_ADMIN, SYS_ADMIN, SYS_RESOURCE]
