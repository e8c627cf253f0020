# `tofu test` or `terraform test` runs this with mocked providers, so it contacts no server.
mock_provider "slipway" {}

variables {
  cilium_manifest = "values.yaml" # a mock takes any file, so this test needs no Helm
}

run "apply" {
  assert {
    condition     = slipway_cluster.lab.network.vip == "192.0.2.10"
    error_message = "The virtual IP must be in the subnet."
  }
}
