# `tofu test` or `terraform test` runs this with mocked providers, so it contacts no server.
mock_provider "slipway" {}

run "apply" {
  assert {
    condition     = length(slipway_node_pool.gpu.taints) > 0
    error_message = "Only pods that ask for a GPU may run on the GPU nodes."
  }
}
