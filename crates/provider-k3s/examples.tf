provider "k3s" {
  ssh = { user = "k3s", agent = true }
}

resource "k3s_cluster" "this" {
  name     = "lab"
  endpoint = "https://192.0.2.10:6443" # your load balancer or kube-vip
  servers  = ["192.0.2.11", "192.0.2.12", "192.0.2.13"]
  config   = yamlencode({ disable = ["traefik"] })
}

import {
  to = k3s_cluster.this
  id = "k3s@192.0.2.11" # any server
}

resource "k3s_server" "one" {
  cluster = k3s_cluster.this.handle
  name    = "server1"
  version = "v1.34.3+k3s1"
  ssh     = { host = "192.0.2.11" }
  taints  = ["CriticalAddonsOnly=true:NoExecute"]
}

import {
  to = k3s_server.one
  id = "k3s@192.0.2.11:22"
}

resource "k3s_agent" "one" {
  cluster = k3s_cluster.this.handle
  name    = "agent1"
  version = "v1.34.3+k3s1"
  ssh     = { host = "192.0.2.21", bastion = { host = "bastion.example.com" } }
  labels  = { "node-role.kubernetes.io/worker" = "true" }
}

import {
  to = k3s_agent.one
  id = "192.0.2.21"
}

resource "k3s_kubeconfig" "admin" {
  cluster    = k3s_cluster.this.handle
  depends_on = [k3s_server.one]
}

ephemeral "k3s_kubeconfig" "admin" {
  cluster    = k3s_cluster.this.handle
  depends_on = [k3s_server.one]
}

data "k3s_cloud_init" "agent" {
  cluster = k3s_cluster.this.handle
  role    = "agent"
  version = "v1.34.3+k3s1"
}
