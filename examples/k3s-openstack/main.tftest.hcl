# `tofu test` or `terraform test` runs this with mocked providers, so it contacts no server.
mock_provider "openstack" {
  # A mocked list is empty, and the example takes the first address.
  mock_resource "openstack_networking_port_v2" {
    defaults = { all_fixed_ips = ["192.0.2.11"] }
  }
}
mock_provider "k3s" {}
mock_provider "k8sbootstrap" {}

variables {
  network_id = "network"
  subnet_id  = "subnet"
  image_name = "debian"
  admin_cidr = "198.51.100.0/24"
}

run "apply" {
  assert {
    condition     = k3s_cluster.this.endpoint == "https://192.0.2.11:6443"
    error_message = "The nodes must join through a server's private address."
  }
}
