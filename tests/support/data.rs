//! What the tests of both distributions use to put a cluster's data at risk.

use std::os::unix::fs::PermissionsExt;

use super::{Project, Ran};

pub const DESTROYS_DATA: &str = "This plan would destroy the cluster's data";

/// The address of each host, which the plan of a new one does not know.
pub const UNKNOWN_ADDRESSES: &str = r#"
    resource "terraform_data" "address" {
      for_each = var.hosts
      input    = "NET.${each.key}"
    }"#;

impl Project {
    /// The one snapshot with that ending, which `ran` must have named. Git ignores it, and only its
    /// owner can read it.
    #[track_caller]
    pub fn saved_snapshot(&self, ran: &Ran, ending: &str) -> String {
        let files = std::fs::read_dir(self.path("etcd-snapshots")).unwrap().map(Result::unwrap);
        let names = files.map(|file| file.file_name().into_string().unwrap());
        let named: Vec<_> =
            names.filter(|it| it.ends_with(ending) && ran.text().contains(it)).collect();
        let [name] = &named[..] else { panic!("it named {named:?}:\n{}", ran.text()) };
        let path = self.path("etcd-snapshots").join(name);
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o077, 0);
        let path = path.to_str().unwrap();
        self.exec("git", &["init", "--quiet"]).ok();
        self.exec("git", &["check-ignore", path]).ok();
        path.into()
    }

    /// Makes the volume `local`, whose data is on that node. The lab has no controller to bind it.
    #[track_caller]
    pub fn bind_local_volume_on(&self, node: &str) {
        let rule = format!("{{key: kubernetes.io/hostname, operator: In, values: [{node}]}}");
        let volume = format!(
            "{{apiVersion: v1, kind: PersistentVolume, metadata: {{name: local}}, spec: {{
              capacity: {{storage: 1Gi}}, accessModes: [ReadWriteOnce], local: {{path: /var/data}},
              claimRef: {{namespace: shop, name: db}},
              nodeAffinity: {{required: {{nodeSelectorTerms: [{{matchExpressions: [{rule}]}}]}}}}}}}}"
        );
        self.put("volume.yaml", &format!("---\n{volume}"));
        self.kubectl("create -f volume.yaml");
        self.kubectl(
            r#"patch pv local --subresource=status --type=merge -p {"status":{"phase":"Bound"}}"#,
        );
    }

    /// With one slot, a worker that comes before its control planes fails, and the next apply has
    /// no such worker.
    #[track_caller]
    pub fn apply_in_single_file(&self) {
        let apply = || self.run(&["apply", "-auto-approve", "-parallelism=1"]);
        let first = apply();
        if first.code != Some(0) {
            first.says("With -parallelism=1 they cannot start").never_says("gave up");
            apply().ok();
        }
    }
}
