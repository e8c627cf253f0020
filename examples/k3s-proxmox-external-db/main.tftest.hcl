# `tofu test` or `terraform test` runs this with mocked providers, so it contacts no server.
mock_provider "k3s" {}
mock_provider "proxmox" {}

variables {
  subnet       = "192.0.2.0/24"
  ssh_key_file = "mock_key"
}

run "apply" {
  assert {
    condition     = k3s_server.node["server1"].machine_id == proxmox_vm.node["server1"].uuid
    error_message = "A new VM must count as a new machine."
  }
}
