//! These bytes are on users' hosts and in their VMs' user data. Any change restarts k3s or
//! replaces a VM.

use serde_json::json;

use super::write;
use crate::{Credential, K3sConfig, KubeconfigFile, cloud_init};

#[test]
fn each_kind_of_text_keeps_its_spelling() {
    let plain = [
        "traefik",
        "/var/lib/k3s",
        "https://192.0.2.10:6443",
        "max-pods=250",
        "admin@lab",
        "K10ab::server:pw",
        "5m",
        "inf",
        "NaN",
        &"long".repeat(100),
    ];
    for text in plain {
        assert_eq!(write(&json!({ text: text })), format!("{text}: {text}\n"));
    }
    let quoted = [
        "",
        "192.0.2.10",
        "10.42.0.0/16",
        "0640",
        "1e3",
        "2030-01-31T12:00:00Z",
        "123456.0123456789abcdef",
        "https://[::1]:6443",
        "--v=2",
        "a,b",
        "a b",
        "a:",
        "it's",
        "0 */6 * * *",
        "# no",
        "Yes",
        "n",
        "null",
        "~",
        " a ",
        &"long ".repeat(100),
    ];
    for text in quoted {
        assert_eq!(write(&json!({ text: text })), format!("\"{text}\": \"{text}\"\n"));
    }
    for (text, written) in [
        ("a\nb\n", r"a\nb\n"),
        ("\"\\0", r#"\"\\0"#),
        ("\\\0\t\r\u{7f}", r"\\\U00000000\U00000009\U0000000D\U0000007F"),
        ("é\u{200b}\u{feff}🚢", r"\U000000E9\U0000200B\U0000FEFF\U0001F6A2"),
    ] {
        assert_eq!(write(&json!({ text: text })), format!("\"{written}\": \"{written}\"\n"));
    }
}

#[test]
fn numbers_keep_their_spelling() {
    let numbers = json!([-1, 1.0, 0.25, 1e-7, 1e21, u64::MAX]);
    assert_eq!(write(&numbers), "- -1\n- 1.0\n- 0.25\n- 1e-7\n- 1e+21\n- 18446744073709551615\n");
}

#[test]
fn a_config_keeps_its_bytes() {
    assert_eq!(K3sConfig::default().to_string(), "{}\n");
    let config = "v: 2\ntls-san+: [192.0.2.1, api]\nselinux: true\nnew: {z: [[1.5, ~], {}], k: []}";
    let written = "new:\n  k: []\n  z:\n  - - 1.5\n    - null\n  - {}\nselinux: true\ntls-san+:\n\
                   - \"192.0.2.1\"\n- api\nv: 2\n";
    assert_eq!(config.parse::<K3sConfig>().unwrap().to_string(), written);
}

#[test]
fn user_data_keeps_its_bytes() {
    let written = r#"#cloud-config
merge_how: "list(append)+dict(no_replace,recurse_list)+str()"
runcmd:
- - sh
  - "-c"
  - "trap 'rm -f /var/lib/cloud/k3s-install.sh' EXIT; sh /var/lib/cloud/k3s-install.sh"
write_files:
- content: "echo \"f\U000000FCr\"\n\U00000009exit\n"
  path: /var/lib/cloud/k3s-install.sh
  permissions: "0700"
"#;
    assert_eq!(cloud_init::user_data("echo \"für\"\n\texit\n"), written);
}

#[test]
fn a_bootstrap_tokens_manifest_keeps_its_bytes() {
    let written = r#"apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: bootstrap-token-012345
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: cluster-admin
subjects:
- apiGroup: rbac.authorization.k8s.io
  kind: User
  name: system:bootstrap:012345
---
apiVersion: v1
kind: Secret
metadata:
  name: bootstrap-token-012345
  namespace: kube-system
stringData:
  expiration: "1970-01-01T00:00:00Z"
  token-id: "012345"
  token-secret: "0123456789abcdef"
  usage-bootstrap-authentication: "true"
type: bootstrap.kubernetes.io/token
"#;
    let (token, expiry) = ("012345.0123456789abcdef".parse().unwrap(), std::time::UNIX_EPOCH);
    let manifest =
        cloud_init::bootstrap_token_manifest(&token, Some("cluster-admin"), Some(expiry));
    assert_eq!(manifest.unwrap(), written);
}

#[test]
fn a_kubeconfig_keeps_its_bytes() {
    let written = "apiVersion: v1
clusters:
- cluster:
    certificate-authority-data: Q0E=
    server: https://localhost:6443
  name: lab
contexts:
- context:
    cluster: lab
    namespace: default
    user: admin
  name: admin@lab
current-context: admin@lab
kind: Config
preferences: {}
users:
- name: admin
  user:
    token: abcdef.0123456789abcdef
";
    let file = KubeconfigFile {
        cluster: "lab",
        context: "admin@lab",
        user: "admin",
        namespace: "default",
        server: "https://localhost:6443",
        ca_certificate: "CA",
        credential: Credential::Token(&"abcdef.0123456789abcdef".into()),
    };
    assert_eq!(secrecy::ExposeSecret::expose_secret(&file.write()), written);
}
