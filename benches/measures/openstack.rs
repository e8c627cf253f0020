//! The cloud half of examples/k3s-openstack, beside the same calls made directly.

use std::fs;
use std::time::Duration;

use futures_util::future::join_all;
use serde_json::{Value, json};
use slipway_lab::cloud::Service::{self, Cinder, Glance, Neutron, Nova};
use slipway_lab::cloud::{CloudApi, Method};

use crate::support::Cli;
use crate::support::cloud::Site;
use crate::{Subject, report, seconds};

const ROUNDS: usize = 3;
const POLL: Duration = Duration::from_millis(300);

struct Node {
    port: String,
    volume: String,
    server: String,
}

struct Made {
    nodes: Vec<Node>,
    group: String,
    address: String,
}

async fn until(api: &CloudApi, service: Service, path: &str, holds: impl Fn(&Value) -> bool) {
    while !holds(&api.get(service, path).await.unwrap_or_default()) {
        tokio::time::sleep(POLL).await;
    }
}

/// As in the example, every server waits for all ports and volumes and for the floating IP.
async fn create(api: &CloudApi, network: &str, subnet: &str) -> Made {
    let add = async |service, path: &str, key: &str, fields| {
        api.create(service, path, key, fields).await.unwrap()
    };
    let get = async |service, path: &str| api.get(service, path).await.unwrap();
    let addresses = async {
        let group = add(Neutron, "security-groups", "security_group", json!({"name": "k3s"})).await;
        let rule = |port| json!({"security_group_id": group, "direction": "ingress", "protocol": "tcp", "port_range_min": port, "port_range_max": port});
        let rules = json!({"security_group_rules": ([1, 2, 3, 4, 5].map(rule))});
        api.call(Neutron, Method::POST, "security-group-rules", rules).await.unwrap();
        let port = json!({"network_id": network, "security_groups": [group], "fixed_ips": [{"subnet_id": subnet}]});
        let ports = join_all([(); 4].map(|()| add(Neutron, "ports", "port", port.clone()))).await;
        let public = get(Neutron, "networks?name=public").await["networks"][0]["id"].take();
        let address = json!({"floating_network_id": public, "port_id": ports[0]});
        (add(Neutron, "floatingips", "floatingip", address).await, group, ports)
    };
    let volumes = join_all([(); 4].map(async |()| {
        let id = add(Cinder, "volumes", "volume", json!({"size": 20})).await;
        until(api, Cinder, &format!("volumes/{id}"), |it| it["volume"]["status"] == "available")
            .await;
        id
    }));
    let key = api.call(Nova, Method::POST, "os-keypairs", json!({"keypair": {"name": "k3s"}}));
    let (images, flavors) =
        tokio::join!(get(Glance, "images?name=lab-image"), get(Nova, "flavors/detail"));
    let ((address, group, ports), volumes, key) = tokio::join!(addresses, volumes, key);
    key.unwrap();
    let image = &images["images"][0]["id"];
    let flavor =
        flavors["flavors"].as_array().unwrap().iter().find(|it| it["name"] == "m1.small").unwrap();
    let nodes = ports.into_iter().zip(volumes).map(async |(port, volume)| {
        let server = json!({
            "name": "k3s", "imageRef": image, "flavorRef": flavor["id"], "key_name": "k3s",
            "user_data": "IyMj".repeat(8000), "networks": [{"port": port}],
            "block_device_mapping_v2": [
                {"source_type": "image", "destination_type": "local", "uuid": image, "boot_index": 0},
                {"source_type": "volume", "destination_type": "volume", "uuid": volume, "boot_index": -1},
            ],
        });
        let server = add(Nova, "servers", "server", server).await;
        until(api, Nova, &format!("servers/{server}"), |it| it["server"]["status"] == "ACTIVE").await;
        Node { port, volume, server }
    });
    Made { nodes: join_all(nodes).await, group, address }
}

impl Made {
    fn paths(&self) -> [Vec<(Service, String)>; 4] {
        let each =
            |path: fn(&Node) -> (Service, String)| self.nodes.iter().map(path).collect::<Vec<_>>();
        let mut unused = each(|it| (Cinder, format!("volumes/{}", it.volume)));
        unused.extend([
            (Nova, "os-keypairs/k3s".into()),
            (Neutron, format!("floatingips/{}", self.address)),
        ]);
        let group = vec![(Neutron, format!("security-groups/{}", self.group))];
        [
            each(|it| (Nova, format!("servers/{}", it.server))),
            unused,
            each(|it| (Neutron, format!("ports/{}", it.port))),
            group,
        ]
    }

    /// Each is read after what it depends on, as a refresh does.
    async fn read(&self, api: &CloudApi) {
        for stage in self.paths().iter().rev() {
            join_all(
                stage.iter().map(async |(service, path)| api.get(*service, path).await.unwrap()),
            )
            .await;
        }
    }

    async fn destroy(&self, api: &CloudApi) {
        for stage in self.paths() {
            join_all(stage.iter().map(async |(service, path)| {
                api.call(*service, Method::DELETE, path, Value::Null).await.unwrap();
                if path.starts_with("servers") || *service == Cinder {
                    until(api, *service, path, Value::is_null).await;
                }
            }))
            .await;
        }
    }
}

pub fn example(subject: &Subject) {
    let site = Site::start();
    let mut project = site.k3s_example(Cli::Terraform, "10.78.0.0/24");
    // No guest boots, so nothing must wait for the cluster.
    let main = fs::read_to_string(project.path("main.tf")).unwrap();
    project.put("main.tf", main.split("data \"k8sbootstrap_auth\"").next().unwrap());
    subject.install(&mut project);
    let variables = fs::read_to_string(project.path("terraform.tfvars")).unwrap();
    let [_, network, _, subnet, ..] = variables.split('"').collect::<Vec<_>>()[..] else {
        unreachable!()
    };

    let measure = |work: &mut dyn FnMut()| {
        let before = site.requests().len();
        (seconds(work), site.requests().len() - before)
    };
    let login = || site.wait(site.openstack().front.login(&site.openstack().tenant.name)).unwrap();
    let rounds = [(); ROUNDS].map(|()| {
        let mut made = None;
        let direct = [
            measure(&mut || made = Some(site.wait(create(&login(), network, subnet)))),
            measure(&mut || site.wait(made.as_ref().unwrap().read(&login()))),
            measure(&mut || site.wait(made.as_ref().unwrap().destroy(&login()))),
        ];
        let commands: [&[&str]; 3] = [
            &["apply", "-auto-approve"],
            &["plan", "-detailed-exitcode"],
            &["destroy", "-auto-approve"],
        ];
        [commands.map(|command| measure(&mut || drop(project.run(command).ok()))), direct]
    });
    for (index, step) in ["Apply", "Plan", "Destroy"].into_iter().enumerate() {
        let [ours, direct] = [0, 1].map(|side| {
            let mut runs = rounds.map(|round| round[side][index]);
            runs.sort_by(|a, b| a.0.total_cmp(&b.0));
            runs[ROUNDS / 2]
        });
        let detail = format!(
            "{:.1} s and {} requests; directly {:.1} s and {}",
            ours.0, ours.1, direct.0, direct.1
        );
        report(
            &format!("{step} of the OpenStack example, against direct calls"),
            ours.0 / direct.0,
            1.3,
            &detail,
        );
    }
}
