machine:
  install:
    image: ghcr.io/siderolabs/installer:v${talos_version}
  nodeLabels:
    topology.kubernetes.io/zone: ${proxmox_node}
cluster:
  network:
    podSubnets: [${pod_cidr}]
    serviceSubnets: [${service_cidr}]
---
apiVersion: v1alpha1
kind: HostnameConfig
auto: off
hostname: ${hostname}
