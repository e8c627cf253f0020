variable "subnet" {
  description = "A /24 whose first address is the gateway, such as 192.0.2.0/24."
  type        = string
}

variable "ssh_key_file" {
  description = "A private key, with its .pub file beside it."
  type        = string
  default     = "~/.ssh/id_ed25519"
}
