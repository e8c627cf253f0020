# MariaDB and nginx. cloud-init sets them up at the first boot only, so after adding a node, add it
# to /etc/nginx/modules-enabled/90-k3s.conf too.

resource "random_password" "database" {
  length = 32
}

locals {
  database_password = coalesce(var.database_password, random_password.database.result)

  # The database quotes the password itself.
  sql = <<-EOT
    CREATE DATABASE k3s;
    EXECUTE IMMEDIATE CONCAT('CREATE USER k3s IDENTIFIED BY ',
      QUOTE(CONVERT(FROM_BASE64('${base64encode(local.database_password)}') USING utf8mb4)));
    GRANT ALL ON k3s.* TO k3s;
  EOT

  # The API on the servers, and an ingress controller on the agents.
  balanced = { 6443 = local.servers, 80 = local.agents, 443 = local.agents }
  nginx    = <<-EOT
    stream {
    %{~for port, nodes in local.balanced}
      upstream port${port} {
      %{~for ip in values(nodes)}
        server ${ip}:${port} fail_timeout=5s;
      %{~endfor}
      }
      server {
        listen ${port};
        proxy_pass port${port};
        proxy_connect_timeout 2s;
        proxy_timeout 1h;
      }
    %{~endfor}
    }
  EOT

  support_config = {
    user                = { name = "support" }
    ssh_authorized_keys = [local.public_key]
    apt                 = { for scheme in ["http", "https"] : "${scheme}_proxy" => var.http_proxy if var.http_proxy != null }
    packages            = ["mariadb-server", "nginx", "libnginx-mod-stream", "qemu-guest-agent"]
    write_files = [
      { path = "/root/k3s.sql", permissions = "0600", content = local.sql },
      { path = "/root/90-k3s.conf", permissions = "0644", content = local.nginx },
    ]
    runcmd = [
      "set -e",
      "systemctl enable --now mariadb",
      "mariadb </root/k3s.sql",
      "rm /root/k3s.sql /etc/nginx/sites-enabled/default",
      # Only now, so that no server is turned away for want of its account.
      "printf '[mysqld]\\nbind-address = 0.0.0.0\\n' >/etc/mysql/mariadb.conf.d/90-k3s.cnf",
      "mv /root/90-k3s.conf /etc/nginx/modules-enabled/",
      "systemctl enable nginx",
      "systemctl restart mariadb nginx",
      "systemctl start --no-block qemu-guest-agent",
    ]
  }
}

resource "proxmox_vm" "support" {
  name      = "support"
  node_name = "pve01"

  clone { vm_id = 9000 }
  cpu { cores = 2 }
  memory { dedicated = 4096 }
  disk {
    interface = "scsi0"
    size      = 10
  }
  initialization {
    user_data = "#cloud-config\n${yamlencode(local.support_config)}"
    ip_config {
      ipv4 {
        address = "${local.support}/24"
        gateway = cidrhost(var.subnet, 1)
      }
    }
  }
}
