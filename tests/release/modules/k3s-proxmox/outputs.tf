output "kubeconfig" {
  description = "An administrator's kubeconfig. It renews itself."
  value       = k3s_kubeconfig.admin.kubeconfig_raw
  sensitive   = true
}

output "kubernetes" {
  description = "The same, as the settings of the kubernetes and helm providers."
  sensitive   = true
  value = {
    host                   = k3s_kubeconfig.admin.host
    cluster_ca_certificate = k3s_kubeconfig.admin.ca_certificate
    client_certificate     = k3s_kubeconfig.admin.client_certificate
    client_key             = k3s_kubeconfig.admin.client_key
  }
}

output "cluster" {
  description = "The cluster's handle, for more nodes and kubeconfigs."
  value       = k3s_cluster.this.handle
  sensitive   = true
}
