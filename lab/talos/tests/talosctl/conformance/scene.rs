//! Plays one scene: a script makes its writes, while all of its reads are watched.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::convert::Infallible;
use std::time::Duration;

use serde_json::Value;
use slipway_lab_talos::Node;
use tokio::time::{Instant, sleep};

use super::calls::{perform, subject};
use super::facts::facts;
use crate::bench::DEADLINE;

pub const BAD_ADMISSION: &str = "A bad admission setting";

/// The scene, the time in it, the start of the fact's name, and why.
const NOT_REPLAYED: [(&str, f64, &str, &str); 5] = [
    ("Maintenance mode", 0.0, "eth0/198.", "a machine starts with one address in the lab"),
    ("Maintenance mode", 0.0, "eth0/fe80", "the lab has no IPv6"),
    ("Bootstrap repeated", 1.8, "services", "apid and trustd are healthy at once in the lab"),
    (BAD_ADMISSION, 108.8, "staticPods", "Talos's poll met the failing pod just as it started"),
    (BAD_ADMISSION, 114.0, "s", "the overloaded kubelet missed a health check"),
];

const POLL: Duration = Duration::from_millis(25);
/// The script makes these calls. Every other is a read that is watched.
const SENT: [&str; 10] = [
    "ApplyConfiguration",
    "Bootstrap",
    "EtcdForfeitLeadership",
    "EtcdLeaveCluster",
    "EtcdRecover",
    "EtcdSnapshot",
    "EtcdStatus",
    "Kubeconfig",
    "Reset",
    "Upgrade",
];

/// The values that each fact has taken, in order.
type History = BTreeMap<String, Vec<String>>;

pub struct Scene<'a> {
    title: &'a str,
    node: &'a Node,
    exchanges: Vec<&'a Value>,
    unsent: RefCell<Vec<&'a Value>>,
    seen: RefCell<History>,
}

/// `title` is the start of the scene's.
pub async fn play(recording: &Value, title: &str, node: &Node, script: impl AsyncFnOnce(&Scene)) {
    let mut scenes = recording["scenes"].as_array().unwrap().iter();
    let scene = scenes.find(|it| it["scene"].as_str().unwrap().starts_with(title)).expect(title);
    let exchanges: Vec<&Value> = scene["exchanges"].as_array().unwrap().iter().collect();
    let unsent = exchanges.iter().copied().filter(|it| SENT.contains(&subject(it))).collect();
    let scene =
        Scene { title, node, exchanges, unsent: RefCell::new(unsent), seen: RefCell::default() };
    let acting = async {
        script(&scene).await;
        assert!(scene.unsent.borrow().is_empty(), "{title}: not sent: {:?}", scene.unsent);
        let recorded = scene.recorded();
        scene.wait(|seen| first_difference(&recorded, seen)).await;
    };
    tokio::select! {
        biased;
        never = scene.watch_node() => match never {},
        never = scene.watch_etcd() => match never {},
        () = Box::pin(acting) => {}
    }
}

impl Scene<'_> {
    /// Makes the scene's next call of that name, or its last one again, and compares the answer.
    pub async fn send(&self, name: &str, data: &[u8]) {
        self.send_to(self.node, name, data).await;
    }

    pub async fn send_to(&self, node: &Node, name: &str, data: &[u8]) {
        let next = self.unsent.borrow().iter().position(|it| subject(it) == name);
        let next = next.map(|index| self.unsent.borrow_mut().remove(index));
        let exchange =
            next.or(self.exchanges.iter().copied().rfind(|it| subject(it) == name)).expect(name);
        let answer = perform(node, exchange, data).await;
        assert_eq!(facts(name, &answer), facts(name, exchange), "{}: {exchange}", self.title);
    }

    /// A dry run, and then the same in earnest.
    pub async fn apply(&self, config: &str) {
        for _ in 0..2 {
            self.send("ApplyConfiguration", config.as_bytes()).await;
        }
    }

    /// Waits until the latest value of a fact holds `text`.
    pub async fn until(&self, fact: &str, text: &str) {
        self.wait(|seen| {
            let latest = seen.get(fact).and_then(|values| values.last());
            (!latest.is_some_and(|it| it.contains(text)))
                .then(|| format!("{fact} never held {text}"))
        })
        .await;
    }

    pub async fn until_ready(&self) {
        if self.node.applied_config().unwrap().contains("type: controlplane") {
            self.wait(|_| (!self.node.serves_kubernetes()).then(|| "no API server".into())).await;
        }
        for (fact, text) in
            [("services", "running: met"), ("nodeReady", "met"), ("staticPods", "met")]
        {
            self.until(fact, text).await;
        }
    }

    async fn wait(&self, lack: impl Fn(&History) -> Option<String>) {
        let deadline = Instant::now() + DEADLINE;
        loop {
            let Some(lack) = lack(&self.seen.borrow()) else { return };
            let (title, seen, node) = (self.title, &self.seen, self.node);
            assert!(Instant::now() < deadline, "{title}: {lack}\n{seen:#?}\n{:#?}", node.console());
            sleep(POLL).await;
        }
    }

    fn reads(&self) -> impl Iterator<Item = &Value> {
        self.exchanges.iter().copied().filter(|it| !SENT.contains(&subject(it)))
    }

    fn recorded(&self) -> History {
        let mut history = History::new();
        for exchange in self.reads() {
            let mut facts = facts(subject(exchange), exchange);
            for (title, at, fact, why) in NOT_REPLAYED {
                if title == self.title && exchange["at_s"] == at {
                    for (name, _) in facts.extract_if(.., |(name, _)| name.starts_with(fact)) {
                        println!("not replayed: {title}, {at} s, {name}: {why}");
                    }
                }
            }
            add(&mut history, facts);
        }
        history
    }

    /// These reads wait for nothing and the node shares this thread, so no state goes unseen.
    async fn watch_node(&self) -> Infallible {
        let reads = self.reads().filter(|it| subject(it) != "EtcdMemberList");
        let reads: BTreeMap<_, _> =
            reads.map(|it| ((it["rpc"].as_str(), subject(it)), it)).collect();
        loop {
            for read in reads.values() {
                self.look(read).await;
            }
            // Files change without a word.
            tokio::time::timeout(POLL * 4, self.node.changed()).await.ok();
        }
    }

    async fn watch_etcd(&self) -> Infallible {
        let Some(read) = self.reads().find(|it| subject(it) == "EtcdMemberList") else {
            return std::future::pending().await;
        };
        loop {
            self.look(read).await;
            sleep(POLL).await;
        }
    }

    async fn look(&self, read: &Value) {
        let answer = perform(self.node, read, &[]).await.to_string();
        let [a, b, c, _] = self.node.address().octets();
        let answer =
            serde_json::from_str(&answer.replace(&format!("{a}.{b}.{c}."), "192.0.2.")).unwrap();
        add(&mut self.seen.borrow_mut(), facts(subject(read), &answer));
    }
}

fn add(history: &mut History, facts: Vec<(String, String)>) {
    for (name, value) in facts {
        let values = history.entry(name).or_default();
        if values.last() != Some(&value) {
            values.push(value);
        }
    }
}

/// The recording's client polled, so the node may show more states than it saw.
fn first_difference(recorded: &History, seen: &History) -> Option<String> {
    recorded.iter().find_map(|(name, values)| {
        let mut seen = seen.get(name).into_iter().flatten();
        let missed = values.iter().find(|value| !seen.any(|it| it == *value))?;
        Some(format!("{name} never came to {missed}, of {values:#?}"))
    })
}
