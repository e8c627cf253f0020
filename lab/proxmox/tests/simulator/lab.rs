//! A simulator and a bare client for it.

use std::io;
use std::net::TcpListener;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_trait::async_trait;
use reqwest::{Certificate, Client, RequestBuilder};
use serde_json::Value;
use slipway_lab_proxmox::{GuestOs, GuestSpec, Guests, Simulator, SimulatorOptions, VmInfo};

pub const VMS: &str = "/nodes/pve01/qemu";
pub const VM: &str = "/nodes/pve01/qemu/100";
pub const CLONE: &str = "/nodes/pve01/qemu/9000/clone";

pub type Params<'a> = &'a [(&'a str, &'a str)];

pub struct Lab {
    pub sim: Simulator,
    pub token: String,
    client: Client,
}

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub reason: String,
    /// A string if it is not JSON.
    pub body: Value,
}

impl Reply {
    pub fn error(&self) -> (u16, &str) {
        (self.status, &self.reason)
    }

    #[track_caller]
    pub fn data(self) -> Value {
        assert_eq!(self.status, 200, "{self:?}");
        self.body["data"].clone()
    }
}

pub async fn send(request: RequestBuilder) -> reqwest::Result<Reply> {
    let response = request.send().await?;
    let status = response.status();
    let reason = match response.extensions().get::<hyper::ext::ReasonPhrase>() {
        Some(reason) => String::from_utf8_lossy(reason.as_bytes()).into(),
        None => status.canonical_reason().unwrap_or_default().into(),
    };
    let text = response.text().await?;
    let body = serde_json::from_str(&text).unwrap_or(Value::String(text));
    Ok(Reply { status: status.as_u16(), reason, body })
}

/// Polls until the condition holds.
pub async fn eventually(condition: impl AsyncFn() -> bool) {
    for _ in 0..10_000 {
        if condition().await {
            return;
        }
        tokio::time::sleep(Duration::from_millis(2)).await;
    }
    panic!("the condition never held");
}

impl Lab {
    pub async fn start() -> Self {
        Self::with(|_| {}).await
    }

    /// For a test that waits: its clock jumps ahead whenever nothing else is left to do.
    pub async fn paused(adjust: impl FnOnce(&mut SimulatorOptions)) -> Self {
        tokio::time::pause();
        // It also jumps while bytes cross a socket, so a timer that is always near keeps that short.
        tokio::spawn(async {
            loop {
                tokio::time::sleep(Duration::from_millis(1)).await;
            }
        });
        Self::with(adjust).await
    }

    pub async fn with(adjust: impl FnOnce(&mut SimulatorOptions)) -> Self {
        let mut options = SimulatorOptions::new(TcpListener::bind("127.0.0.1:0").unwrap());
        options.time_scale = 0.005;
        adjust(&mut options);
        let sim = Simulator::start(options).await.unwrap();
        let ca = Certificate::from_pem(sim.ca_pem().as_bytes()).unwrap();
        let client = Client::builder().no_proxy().tls_certs_only([ca]).build().unwrap();
        Self { token: sim.api_token(), sim, client }
    }

    /// A request without credentials.
    pub fn anonymous(&self, method: &str, path: &str, params: Params<'_>) -> RequestBuilder {
        let url = format!("{}api2/json{path}", self.sim.endpoint());
        let request = self.client.request(method.parse().unwrap(), url);
        match method {
            _ if params.is_empty() => request,
            "GET" | "DELETE" => request.query(params),
            _ => request.form(params),
        }
    }

    pub fn request(&self, method: &str, path: &str, params: Params<'_>) -> RequestBuilder {
        self.anonymous(method, path, params)
            .header("Authorization", format!("PVEAPIToken={}", self.token))
    }

    pub async fn ask(&self, method: &str, path: &str, params: Params<'_>) -> Reply {
        send(self.request(method, path, params)).await.unwrap()
    }

    pub async fn get(&self, path: &str) -> Value {
        self.ask("GET", path, &[]).await.data()
    }

    pub async fn upload(
        &self,
        storage: &str,
        fields: Params<'_>,
        name: &str,
        bytes: &[u8],
    ) -> Reply {
        self.try_upload(storage, fields, name, bytes).await.unwrap()
    }

    pub async fn try_upload(
        &self,
        storage: &str,
        fields: Params<'_>,
        name: &str,
        bytes: &[u8],
    ) -> reqwest::Result<Reply> {
        let part = |disposition| {
            format!("--edge\r\nContent-Disposition: form-data; {disposition}\r\n\r\n")
        };
        let mut head: String = fields
            .iter()
            .map(|(name, value)| part(format!("name=\"{name}\"")) + value + "\r\n")
            .collect();
        head += &part(format!("name=\"filename\"; filename=\"{name}\""));
        let request = self.request("POST", &format!("{storage}/upload"), &[]);
        let request = request.header("Content-Type", "multipart/form-data; boundary=edge");
        send(request.body([head.as_bytes(), bytes, b"\r\n--edge--\r\n"].concat())).await
    }

    pub fn task_path(upid: &Value) -> String {
        let upid = upid.as_str().expect("a UPID");
        format!("/nodes/{}/tasks/{upid}", upid.split(':').nth(1).unwrap())
    }

    /// The task's final status.
    pub async fn finished(&self, upid: &Value) -> Value {
        let path = format!("{}/status", Self::task_path(upid));
        eventually(async || self.get(&path).await["status"] == "stopped").await;
        self.get(&path).await
    }

    pub async fn exit_status(&self, upid: &Value) -> String {
        self.finished(upid).await["exitstatus"].as_str().unwrap().into()
    }

    pub async fn log(&self, upid: &Value) -> Vec<String> {
        self.finished(upid).await;
        let lines = self.get(&format!("{}/log", Self::task_path(upid))).await;
        lines.as_array().unwrap().iter().map(|line| line["t"].as_str().unwrap().into()).collect()
    }

    /// Starts a task, and returns its exit status.
    pub async fn run(&self, method: &str, path: &str, params: Params<'_>) -> String {
        self.exit_status(&self.ask(method, path, params).await.data()).await
    }

    /// Creates VM 100.
    pub async fn create(&self, config: Params<'_>) {
        assert_eq!(self.run("POST", VMS, &[&[("vmid", "100")], config].concat()).await, "OK");
        self.sim.settle().await;
    }

    pub async fn configure(&self, params: Params<'_>) -> Reply {
        self.ask("PUT", &format!("{VM}/config"), params).await
    }

    pub async fn power(&self, action: &str, params: Params<'_>) -> String {
        self.run("POST", &format!("{VM}/status/{action}"), params).await
    }

    pub fn vm(&self) -> VmInfo {
        self.sim.vm(100).unwrap()
    }

    /// The volumes that are named after VM 100.
    pub fn disks(&self) -> Vec<String> {
        self.sim.volumes().into_iter().map(|v| v.volid).filter(|id| id.contains("-100-")).collect()
    }
}

/// Guests that have an OS, and note what happens to them.
#[derive(Default)]
pub struct Recorder {
    pub specs: Mutex<Vec<GuestSpec>>,
    pub events: Mutex<Vec<String>>,
    pub powered_off: Mutex<bool>,
}

impl Recorder {
    pub async fn lab() -> (Lab, Arc<Self>) {
        let guests = Arc::new(Self::default());
        (Lab::with(|options| options.guests = guests.clone()).await, guests)
    }

    pub fn last_spec(&self) -> GuestSpec {
        self.specs.lock().unwrap().last().unwrap().clone()
    }
}

#[async_trait]
impl Guests for Recorder {
    async fn start(&self, spec: GuestSpec) -> io::Result<GuestOs> {
        self.events.lock().unwrap().push(format!("start {}", spec.vmid));
        self.specs.lock().unwrap().push(spec);
        Ok(GuestOs::Running)
    }

    async fn stop(&self, vmid: u32) {
        self.events.lock().unwrap().push(format!("stop {vmid}"));
    }

    async fn destroy(&self, vmid: u32) {
        self.events.lock().unwrap().push(format!("destroy {vmid}"));
    }

    async fn is_running(&self, _: u32) -> bool {
        !*self.powered_off.lock().unwrap()
    }
}

/// As much of an empty qcow2 image as tells its size.
pub fn qcow2(virtual_size: u64, file_size: usize) -> Vec<u8> {
    let mut image = vec![0; file_size];
    image[..4].copy_from_slice(b"QFI\xfb");
    image[24..32].copy_from_slice(&virtual_size.to_be_bytes());
    image
}
