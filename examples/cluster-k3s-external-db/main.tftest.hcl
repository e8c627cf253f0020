# `tofu test` or `terraform test` runs this with mocked providers, so it contacts no server.
mock_provider "slipway" {}

variables {
  database_password = "only-for-this-test"
  token             = "only-for-this-test-0123456789abcdef"
}

run "apply" {
  assert {
    condition     = slipway_cluster.lab.control_plane.size >= 2
    error_message = "The control plane must survive the loss of a server."
  }
}
