use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;

use ipnet::Ipv4Net;
use prost::Message;
use serde_json::Value;
use slipway_lab_talos::{Fleet, FleetOptions, Hardware, LoadBalancer, Mode, Node};
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::Command;
use tokio::sync::OnceCell;
use tokio::time::{Instant, sleep, timeout};

use crate::proto::common::Data;
use crate::proto::diagnostics::LogsRequest;

pub const KUBERNETES: &str = "1.33.4";
/// Talos accepts it and it has no images, so a control plane runs etcd and no API server.
pub const NO_KUBERNETES: &str = "1.35.99";
/// The last byte of the cluster endpoint's address, where a load balancer listens.
pub const VIP: u8 = 100;

/// The JSONPath of a Node's or a pod's readiness.
pub const READY: &str = r#"{.status.conditions[?(@.type=="Ready")].status}"#;

pub const DEADLINE: Duration = Duration::from_secs(120);

/// Output on success, and the error text on failure.
pub type Outcome = Result<String, String>;

/// A fleet, and a folder with `controlplane.yaml`, `worker.yaml` and `talosconfig`.
pub struct Bench {
    pub fleet: Fleet,
    dir: TempDir,
    gateway: Ipv4Addr,
    /// Keeps other tests out of the subnet.
    _claim: TcpListener,
    tools: PathBuf,
}

impl Bench {
    pub async fn new(kubernetes: &str) -> Self {
        let tools = PathBuf::from(std::env::var_os("SLIPWAY_TOOLS").expect("run `make test`"));
        let gateways = (0..=255).map(|n| Ipv4Addr::new(127, 78, n, 1));
        let (gateway, claim) = gateways
            .filter_map(|address| Some((address, TcpListener::bind((address, 8006)).ok()?)))
            .next()
            .expect("a free subnet");
        let subnet = Ipv4Net::new(gateway, 24).unwrap().trunc();
        let fleet = Fleet::start(FleetOptions::new(&tools, subnet)).expect("run `make test`");
        let bench = Self { fleet, dir: TempDir::new().unwrap(), gateway, _claim: claim, tools };
        bench.fleet.balance(LoadBalancer::at(bench.address(VIP))).await.unwrap();
        // Making the RSA key takes seconds, so all scenarios share one bundle.
        static SECRETS: OnceCell<String> = OnceCell::const_new();
        let secrets = SECRETS.get_or_init(async || {
            bench.run("talosctl", "gen secrets").await.unwrap();
            bench.read("secrets.yaml")
        });
        bench.write("secrets.yaml", secrets.await);
        bench
            .generate(&format!("--with-secrets secrets.yaml --kubernetes-version {kubernetes}"))
            .await;
        bench
    }

    /// Generates another cluster in the folder `other`. Contract 1.6 has no RSA key to wait for.
    pub async fn generate_other(&self) {
        self.generate("--talos-version v1.6 --output other").await;
    }

    async fn generate(&self, flags: &str) {
        let endpoint = format!("https://{}:6443", self.address(VIP));
        let command =
            format!("gen config lab {endpoint} --with-docs=false --with-examples=false {flags}");
        self.run("talosctl", &command).await.unwrap();
    }

    pub fn address(&self, host: u8) -> Ipv4Addr {
        let [a, b, c, _] = self.gateway.octets();
        Ipv4Addr::new(a, b, c, host)
    }

    pub fn path(&self, file: &str) -> PathBuf {
        self.dir.path().join(file)
    }

    pub fn read(&self, file: &str) -> String {
        std::fs::read_to_string(self.dir.path().join(file)).unwrap()
    }

    pub fn write(&self, file: &str, text: &str) {
        std::fs::write(self.dir.path().join(file), text).unwrap();
    }

    /// Writes `base` with a patch to a new file, and returns its name.
    pub async fn patch(&self, base: &str, patch: &str) -> String {
        let name = uuid::Uuid::new_v4().to_string();
        self.write(&format!("{name}.patch"), patch);
        let command = format!("machineconfig patch {base} --patch @{name}.patch --output {name}");
        self.run("talosctl", &command).await.unwrap();
        name
    }

    fn command(&self, program: &str, arguments: &str) -> Command {
        let mut command = Command::new(self.tools.join("main/bin").join(program));
        command.args(arguments.split(' ')).current_dir(&self.dir).kill_on_drop(true);
        command.env_clear().env("HOME", self.dir.path());
        // Most of what a short command of Go costs is its runtime's.
        command.env("GOGC", "off").env("GOMAXPROCS", "1");
        command.env("TALOSCONFIG", "talosconfig").env("KUBECONFIG", "kubeconfig");
        command
    }

    /// Follows a node's events, from its first, until one holds `text`, and returns that one.
    pub async fn event(&self, node: &Node, text: &str) -> String {
        let arguments = format!("events --tail=-1 -e {0} -n {0}", node.address());
        let mut talosctl =
            self.command("talosctl", &arguments).stdout(Stdio::piped()).spawn().unwrap();
        let mut lines = BufReader::new(talosctl.stdout.take().unwrap()).lines();
        loop {
            let line =
                timeout(DEADLINE, lines.next_line()).await.expect(text).unwrap().expect(text);
            if line.contains(text) {
                return line;
            }
        }
    }

    pub async fn run(&self, program: &str, arguments: &str) -> Outcome {
        let mut command = self.command(program, arguments);
        let output = timeout(DEADLINE, command.output()).await.expect(arguments).unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        match (output.status.success(), text(output.stdout), text(output.stderr)) {
            (true, output, errors) if output.is_empty() => Ok(errors),
            (true, output, _) => Ok(output),
            (false, _, errors) => Err(errors),
        }
    }

    pub async fn talosctl(&self, node: &Node, arguments: &str) -> Outcome {
        self.run("talosctl", &format!("{arguments} -e {0} -n {0}", node.address())).await
    }

    pub async fn apply(&self, node: &Node, base: &str, patch: &str) {
        let config = self.patch(base, patch).await;
        self.talosctl(node, &format!("apply-config -f {config}")).await.unwrap();
    }

    /// Waits until talosctl prints `text`, and returns all that it printed.
    pub async fn shows(&self, node: &Node, arguments: &str, text: &str) -> String {
        eventually(node, async || {
            expect(self.talosctl(node, arguments).await?, |it| it.contains(text))
        })
        .await
    }

    /// The spec of the only resource that `talosctl get` finds.
    pub async fn get(&self, node: &Node, what: &str) -> Result<Value, String> {
        let output = self.talosctl(node, &format!("get {what} -o json")).await?;
        let mut resource: Value = serde_json::from_str(&output).map_err(|_| output)?;
        Ok(resource["spec"].take())
    }

    /// A control plane that has bootstrapped a cluster, which `kubectl` then talks to.
    pub async fn cluster(&self, host: u8, config: &str) -> Node {
        let node = self.node(host, config).await;
        self.talosctl(&node, "bootstrap").await.unwrap();
        self.talosctl(&node, "kubeconfig kubeconfig").await.unwrap();
        node
    }

    /// Waits until a JSONPath of an object, such as `pod a`, has a value.
    pub async fn field_becomes(&self, node: &Node, object: &str, path: &str, wanted: &str) {
        let command = format!("get {object} -o jsonpath={path}");
        eventually(node, async || expect(self.run("kubectl", &command).await?, |it| it == wanted))
            .await;
    }

    /// A machine in maintenance mode, whose platform names it after its address.
    pub async fn machine(&self, host: u8) -> Node {
        let hostname = Some(format!("node{host}"));
        self.add(Hardware { hostname, ..Hardware::new(self.address(host)) }).await
    }

    pub async fn add(&self, hardware: Hardware) -> Node {
        let node = self.fleet.add(hardware).await.unwrap();
        reaches(&node, Mode::Maintenance).await;
        node
    }

    pub async fn install(&self, node: &Node, config: &str) {
        self.talosctl(node, &format!("apply-config --insecure -f {config}")).await.unwrap();
        reaches(node, Mode::Configured).await;
    }

    /// A configured machine whose API answers.
    pub async fn node(&self, host: u8, config: &str) -> Node {
        let node = self.machine(host).await;
        self.install(&node, config).await;
        self.service_is(&node, "cri", "Running OK").await;
        node
    }

    /// Waits for a state and a health, such as `Running OK`.
    pub async fn service_is(&self, node: &Node, id: &str, wanted: &str) {
        eventually(node, async || {
            let table = self.talosctl(node, "services").await?;
            let words = table.split_whitespace().collect::<Vec<_>>().join(" ");
            if words.contains(&format!(" {id} {wanted} ")) { Ok(()) } else { Err(table) }
        })
        .await;
    }

    /// The names of the etcd members, sorted, with `*` after a learner's.
    pub async fn members(&self, node: &Node) -> Result<Vec<String>, String> {
        let table = self.talosctl(node, "etcd members").await?;
        let name = |row: &str| {
            let name = row.split_whitespace().nth(2).unwrap();
            format!("{name}{}", if row.trim_end().ends_with("true") { "*" } else { "" })
        };
        let mut names: Vec<String> = table.lines().skip(1).map(name).collect();
        names.sort();
        Ok(names)
    }

    pub async fn members_become(&self, node: &Node, wanted: &[&str]) {
        eventually(node, async || expect(self.members(node).await?, |names| names == wanted)).await;
    }
}

/// Polls until `check` succeeds. On timeout, shows its last failure and the node's console.
pub async fn eventually<T>(node: &Node, check: impl AsyncFn() -> Result<T, String>) -> T {
    let deadline = Instant::now() + DEADLINE;
    loop {
        match check().await {
            Ok(value) => return value,
            Err(seen) => assert!(Instant::now() < deadline, "{seen}\n{:#?}", node.console()),
        }
        sleep(Duration::from_millis(400)).await;
    }
}

pub fn expect<T: std::fmt::Debug>(seen: T, holds: impl Fn(&T) -> bool) -> Result<T, String> {
    if holds(&seen) { Ok(seen) } else { Err(format!("{seen:?}")) }
}

pub async fn reaches(node: &Node, mode: Mode) {
    let reached = timeout(DEADLINE, node.wait_for(mode)).await;
    assert!(reached.is_ok(), "{:?} is not {mode:?}: {:#?}", node.mode(), node.console());
}

pub async fn console_shows(node: &Node, text: &str) {
    eventually(node, async || expect(node.console().join("\n"), |all| all.contains(text))).await;
}

/// Returns while machined reads the snapshot, which starting talosctl might outlast.
pub async fn restore_begins(node: &Node) {
    let (namespace, id) = ("system".into(), "machined".into());
    let request = LogsRequest { namespace, id, tail_lines: -1, ..Default::default() };
    let begun = async {
        loop {
            let log =
                node.call_machined("/machine.MachineService/Logs", vec![request.encode_to_vec()]);
            let chunks = log.await.unwrap().into_iter();
            let log: Vec<u8> = chunks.flat_map(|it| Data::decode(&it[..]).unwrap().bytes).collect();
            if String::from_utf8_lossy(&log).contains("recovering etcd from snapshot") {
                return;
            }
            sleep(Duration::from_millis(20)).await;
        }
    };
    timeout(DEADLINE, begun).await.expect("a restore");
}

pub async fn boots_reach(node: &Node, boots: u32) {
    eventually(node, async || expect(node.boots(), |seen| *seen == boots)).await;
}

pub fn is_open(address: Ipv4Addr, port: u16) -> bool {
    TcpStream::connect((address, port)).is_ok()
}

#[track_caller]
pub fn fails_with<T: std::fmt::Debug>(outcome: Result<T, String>, text: &str) {
    let error = outcome.expect_err(text);
    assert!(error.contains(text), "{text:?} is not in: {error}");
}

#[track_caller]
pub fn says(outcome: Outcome, text: &str) {
    let output = outcome.unwrap();
    assert!(output.contains(text), "{text:?} is not in: {output}");
}
