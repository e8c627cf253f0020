# The pod network, installed in the apply that makes the cluster. This one is Flannel, whose CNI
# plugin Talos ships. A helm_release of Cilium takes the same credentials.

locals {
  api = talos_cluster_kubeconfig.admin.kubernetes_client_configuration
}

provider "kubernetes" {
  host                   = local.api.host
  cluster_ca_certificate = base64decode(local.api.ca_certificate)
  client_certificate     = base64decode(local.api.client_certificate)
  client_key             = base64decode(local.api.client_key)
}

resource "kubernetes_service_account_v1" "cni" {
  metadata {
    name      = "flannel"
    namespace = "kube-system"
  }
}

resource "kubernetes_cluster_role_v1" "cni" {
  metadata { name = "flannel" }
  rule {
    api_groups = [""]
    resources  = ["pods", "nodes"]
    verbs      = ["get", "list", "watch"]
  }
  rule {
    api_groups = [""]
    resources  = ["nodes/status"]
    verbs      = ["patch"]
  }
}

resource "kubernetes_cluster_role_binding_v1" "cni" {
  metadata { name = "flannel" }
  role_ref {
    api_group = "rbac.authorization.k8s.io"
    kind      = "ClusterRole"
    name      = kubernetes_cluster_role_v1.cni.metadata[0].name
  }
  subject {
    kind      = "ServiceAccount"
    name      = kubernetes_service_account_v1.cni.metadata[0].name
    namespace = "kube-system"
  }
}

resource "kubernetes_config_map_v1" "cni" {
  metadata {
    name      = "flannel"
    namespace = "kube-system"
  }
  data = {
    "net-conf.json" = jsonencode({ Network = local.pod_subnet, Backend = { Type = "vxlan" } })
    "10-flannel.conflist" = jsonencode({
      name       = "pods"
      cniVersion = "1.0.0"
      plugins = [
        { type = "flannel", delegate = { isDefaultGateway = true, hairpinMode = true } },
        { type = "portmap", capabilities = { portMappings = true } },
      ]
    })
  }
}

resource "kubernetes_daemon_set_v1" "cni" {
  wait_for_rollout = false # the lab runs no containers

  metadata {
    name      = "flannel"
    namespace = "kube-system"
  }
  spec {
    selector { match_labels = { app = "flannel" } }
    template {
      metadata { labels = { app = "flannel" } }
      spec {
        host_network         = true
        priority_class_name  = "system-node-critical"
        service_account_name = kubernetes_cluster_role_binding_v1.cni.subject[0].name
        toleration { operator = "Exists" }

        init_container {
          name    = "install"
          image   = "flannel/flannel:v0.27.4"
          command = ["cp", "/etc/kube-flannel/10-flannel.conflist", "/etc/cni/net.d/"]
          volume_mount {
            name       = "settings"
            mount_path = "/etc/kube-flannel"
          }
          volume_mount {
            name       = "cni"
            mount_path = "/etc/cni/net.d"
          }
        }
        container {
          name    = "flannel"
          image   = "flannel/flannel:v0.27.4"
          command = ["/opt/bin/flanneld", "--kube-subnet-mgr", "--ip-masq"]
          security_context {
            capabilities { add = ["NET_ADMIN", "NET_RAW"] }
          }
          dynamic "env" {
            for_each = { POD_NAME = "metadata.name", POD_NAMESPACE = "metadata.namespace" }
            content {
              name = env.key
              value_from {
                field_ref { field_path = env.value }
              }
            }
          }
          volume_mount {
            name       = "settings"
            mount_path = "/etc/kube-flannel"
          }
          volume_mount {
            name       = "run"
            mount_path = "/run/flannel"
          }
        }

        volume {
          name = "settings"
          config_map { name = kubernetes_config_map_v1.cni.metadata[0].name }
        }
        dynamic "volume" {
          for_each = { cni = "/etc/cni/net.d", run = "/run/flannel" }
          content {
            name = volume.key
            host_path { path = volume.value }
          }
        }
      }
    }
  }
}
