machine:
  install:
    image: ghcr.io/siderolabs/installer:v${talos_version}
  network:
    interfaces:
      - interface: eth0
        addresses: [${node_ip}/24]
        vip:
          ip: ${control_plane_vip}
cluster:
  network:
    cni:
      name: none
    podSubnets: [${pod_cidr}]
    serviceSubnets: [${service_cidr}]
  inlineManifests:
    - name: cilium
      contents: |
        ${indent(8, manifests_cilium)}
    - name: cloud-controller
      contents: ${jsonencode(manifests_promox_ccm)}
    - name: deploy-key
      contents: |
        apiVersion: v1
        kind: Secret
        metadata: {name: deploy-key, namespace: kube-system}
        stringData:
          identity: |
            ${indent(12, identity)}
---
apiVersion: v1alpha1
kind: HostnameConfig
auto: off
hostname: ${hostname}
