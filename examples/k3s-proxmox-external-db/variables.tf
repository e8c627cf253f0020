variable "subnet" {
  description = "A /24 whose first address is the gateway, such as 192.0.2.0/24."
  type        = string
}

variable "ssh_key_file" {
  description = "A private key, with its .pub file beside it."
  type        = string
  default     = "~/.ssh/id_ed25519"
}

variable "database_password" {
  description = "Generated if unset. Any characters will do."
  type        = string
  default     = null
  sensitive   = true
}

variable "api_hostnames" {
  description = "More names for the API's certificate."
  type        = list(string)
  default     = []
}

variable "disable" {
  description = "Bundled components to leave out."
  type        = list(string)
  default     = ["traefik"]
}

variable "http_proxy" {
  description = "A proxy for packages, k3s and images."
  type        = string
  default     = null
}
