provider "k8sbootstrap" {}

variable "token" { sensitive = true }

variable "ca_hash" {}

data "k8sbootstrap_auth" "this" {
  server  = "https://192.0.2.10:6443"
  token   = var.token
  ca_hash = var.ca_hash
}

ephemeral "k8sbootstrap_auth" "this" {
  server  = "https://192.0.2.10:6443"
  token   = var.token
  ca_hash = var.ca_hash
}

data "k8sbootstrap_kubeconfig" "this" {
  server = "https://192.0.2.10:6443"
  token  = var.token
  ca_crt = data.k8sbootstrap_auth.this.ca_crt
}
