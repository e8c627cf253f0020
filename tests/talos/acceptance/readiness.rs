//! A client that asks each API server for `/readyz` every second.

use std::fmt;
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use futures_util::future::join_all;
use reqwest::{Certificate, Client, Identity};
use tokio::runtime::Runtime;

use crate::support::{Project, during};

/// A kubelet notices a changed pod within 20 s, so a restart may begin after the apply has ended.
const AFTERMATH: Duration = Duration::from_secs(30);

/// For each second, whether each server was ready.
pub struct Readiness {
    servers: Vec<String>,
    seconds: Vec<Vec<bool>>,
}

impl Readiness {
    /// Watches with the project's kubeconfig, during `work` and for a while after it.
    pub fn during(project: &Project, servers: &[String], work: impl FnOnce() + Send) -> Self {
        let (runtime, client) = (Runtime::new().unwrap(), client(project));
        let mut rounds = Vec::new();
        // A round has a task of its own, so that a server which hangs does not delay the next.
        let ask = || {
            let answers = servers.iter().map(|server| is_ready(client.clone(), server.clone()));
            rounds.push(runtime.spawn(join_all(answers)));
        };
        during(Duration::from_secs(1), ask, || {
            work();
            std::thread::sleep(AFTERMATH);
        });
        let seconds = runtime.block_on(join_all(rounds)).into_iter().map(Result::unwrap).collect();
        Self { servers: servers.to_vec(), seconds }
    }

    /// Checks that every server went down and came back, and never two together.
    pub fn check_restarted_in_turn(&self) -> Result<(), String> {
        let down = |second: &&Vec<bool>| second.iter().filter(|is_ready| !**is_ready).count();
        let overlap = self.seconds.iter().filter(|second| down(second) > 1).count();
        if overlap > 0 {
            return Err(format!("two or more API servers were down together for {overlap} s"));
        }
        for (index, server) in self.servers.iter().enumerate() {
            match self.outages(index).last() {
                None => return Err(format!("the API server of {server} never restarted")),
                Some((_, end)) if *end == self.seconds.len() => {
                    return Err(format!("the API server of {server} is still down"));
                }
                Some(_) => {}
            }
        }
        Ok(())
    }

    /// The first second of each outage, and the first after it.
    fn outages(&self, server: usize) -> Vec<(usize, usize)> {
        let mut outages: Vec<(usize, usize)> = Vec::new();
        for second in (0..self.seconds.len()).filter(|second| !self.seconds[*second][server]) {
            match outages.last_mut() {
                Some((_, end)) if *end == second => *end += 1,
                _ => outages.push((second, second + 1)),
            }
        }
        outages
    }
}

impl fmt::Display for Readiness {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        for (index, server) in self.servers.iter().enumerate() {
            let outages = self.outages(index).into_iter().map(|(from, to)| format!("{from}-{to}"));
            let outages = outages.collect::<Vec<_>>().join(", ");
            writeln!(f, "  {server} was down in seconds [{outages}] of {}", self.seconds.len())?;
        }
        Ok(())
    }
}

async fn is_ready(client: Client, server: String) -> bool {
    let answer = client.get(format!("https://{server}:6443/readyz")).send().await;
    answer.is_ok_and(|answer| answer.status().is_success())
}

fn client(project: &Project) -> Client {
    let pem = |field: &str| {
        let found = project.kubectl(&format!("config view --raw -o jsonpath={{.{field}-data}}"));
        BASE64_STANDARD.decode(found.stdout).unwrap()
    };
    let authority = pem("clusters[0].cluster.certificate-authority");
    let identity = [pem("users[0].user.client-certificate"), pem("users[0].user.client-key")];
    Client::builder()
        .tls_certs_only([Certificate::from_pem(&authority).unwrap()])
        .identity(Identity::from_pem(&identity.concat()).unwrap())
        // A server that is stopping still answers on the connections that it has.
        .pool_max_idle_per_host(0)
        .timeout(Duration::from_secs(10))
        .build()
        .unwrap()
}

#[test]
fn only_a_restart_of_every_server_in_turn_passes() {
    let check = |lines: [&str; 3]| {
        let second = |at| lines.iter().map(|line| line.as_bytes()[at] == b'+').collect();
        let seconds = (0..lines[0].len()).map(second).collect();
        let servers = ["a", "b", "c"].map(String::from).to_vec();
        Readiness { servers, seconds }.check_restarted_in_turn().err().unwrap_or_default()
    };
    assert_eq!(check(["+--+++", "+++-++", "++++-+"]), "");
    assert!(check(["+--+++", "++--++", "++++-+"]).contains("down together for 1 s"));
    assert!(check(["+--+++", "++++++", "++++-+"]).contains("b never restarted"));
    assert!(check(["+--+++", "+++-++", "++++--"]).contains("c is still down"));
}
