# `tofu test` or `terraform test` runs this with mocked providers, so it contacts no server.
mock_provider "kubernetes" {}
mock_provider "proxmox" {}
mock_provider "talos" {}

variables {
  subnet = "192.0.2.0/24"
}

run "apply" {
  assert {
    condition     = talos_machine_config.node["cp1"].machine_id == proxmox_vm.node["cp1"].uuid
    error_message = "A new VM must count as a new machine."
  }
}
