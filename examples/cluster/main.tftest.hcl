# `tofu test` or `terraform test` runs this with mocked providers, so it contacts no server.
mock_provider "slipway" {}

run "apply" {
  assert {
    condition     = slipway_cluster.lab.control_plane.size >= 3
    error_message = "The control plane must survive the loss of a node."
  }
}
