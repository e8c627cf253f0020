output "kubeconfig" {
  description = "An administrator's kubeconfig. It renews itself."
  value       = talos_cluster_kubeconfig.admin.kubeconfig_raw
  sensitive   = true
}

output "talosconfig" {
  description = "The same for talosctl."
  value       = data.talos_client_configuration.admin.talos_config
  sensitive   = true
}

output "kubernetes" {
  description = "The settings of the kubernetes and helm providers."
  sensitive   = true
  value = {
    host                   = talos_cluster_kubeconfig.admin.kubernetes_client_configuration.host
    cluster_ca_certificate = base64decode(talos_cluster_kubeconfig.admin.kubernetes_client_configuration.ca_certificate)
    client_certificate     = base64decode(talos_cluster_kubeconfig.admin.kubernetes_client_configuration.client_certificate)
    client_key             = base64decode(talos_cluster_kubeconfig.admin.kubernetes_client_configuration.client_key)
  }
}
