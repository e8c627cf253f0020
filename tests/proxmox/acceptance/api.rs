//! Reads the user's cluster with none of the provider's code.

use std::env;

use reqwest::{Certificate, Client, RequestBuilder};
use serde_json::Value;

use crate::support::World;

pub struct Api<'a> {
    world: &'a World,
    client: Client,
    root: String,
    /// The header that says who we are.
    login: (&'static str, String),
}

fn setting(name: &str) -> Option<String> {
    let mut values = ["PROXMOX_VE", "PM_VE"].into_iter().map(|it| env::var(format!("{it}_{name}")));
    values.find_map(|value| value.ok().filter(|value| !value.is_empty()))
}

impl<'a> Api<'a> {
    pub fn from_environment(world: &'a World) -> Self {
        let client = match setting("CA_CERTIFICATE") {
            Some(pem) => Client::builder()
                .tls_certs_only(Certificate::from_pem_bundle(pem.as_bytes()).unwrap()),
            None => {
                let is_insecure = setting("INSECURE").is_some_and(|it| it == "true" || it == "1");
                Client::builder().tls_danger_accept_invalid_certs(is_insecure)
            }
        };
        // The server closes an idle connection after a few seconds.
        let client = client.pool_max_idle_per_host(0).build().unwrap();
        let endpoint = setting("ENDPOINT").unwrap();
        let root =
            format!("{}/api2/json", endpoint.trim_end_matches('/').trim_end_matches("/api2/json"));
        let login = match (setting("API_TOKEN"), setting("AUTH_TICKET")) {
            (Some(token), _) => ("Authorization", format!("PVEAPIToken={token}")),
            (None, Some(ticket)) => ("Cookie", format!("PVEAuthCookie={ticket}")),
            (None, None) => {
                let form = [("username", setting("USERNAME")), ("password", setting("PASSWORD"))];
                let reply = data(world, client.post(format!("{root}/access/ticket")).form(&form));
                ("Cookie", format!("PVEAuthCookie={}", reply["ticket"].as_str().unwrap()))
            }
        };
        Self { world, client, root, login }
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Value {
        let request = self.client.get(format!("{}{path}", self.root));
        data(self.world, request.header(self.login.0, &self.login.1))
    }

    #[track_caller]
    pub fn list(&self, path: &str) -> Vec<Value> {
        self.get(path).as_array().expect("a list").clone()
    }
}

#[track_caller]
fn data(world: &World, request: RequestBuilder) -> Value {
    let reply =
        world.wait(async { request.send().await?.error_for_status()?.json::<Value>().await });
    reply.expect("the API answers")["data"].take()
}
