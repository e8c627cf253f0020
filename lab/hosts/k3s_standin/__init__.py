"""A stand-in for k3s that runs real etcd, kube-apiserver and kube-controller-manager."""
