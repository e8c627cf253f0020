# `tofu test` or `terraform test` runs this with mocked providers, so it contacts no server.
mock_provider "openstack" {}
mock_provider "talos" {}

variables {
  subnet     = "192.0.2.0/24"
  admin_cidr = "198.51.100.0/24"
}

run "apply" {
  assert {
    condition     = talos_machine_config.node["cp1"].machine_id == openstack_compute_instance_v2.node["cp1"].id
    error_message = "A new server must count as a new machine."
  }
}
