//! TLS, the reading of requests, and what the simulator tells its owner.

use std::sync::{Arc, Mutex};

use slipway_lab_proxmox::{TALOS_ISO, Version};

use crate::lab::{Lab, VM, VMS, send};

#[tokio::test]
async fn serves_the_cluster_of_the_lab_contract() {
    let lab = Lab::start().await;
    let names = |list: serde_json::Value, key| -> Vec<String> {
        list.as_array().unwrap().iter().map(|item| item[key].as_str().unwrap().into()).collect()
    };
    assert_eq!(names(lab.get("/nodes").await, "node"), ["pve01", "pve02", "pve03"]);
    assert_eq!(
        names(lab.get("/nodes/pve02/storage").await, "storage"),
        ["local", "local-lvm", "shared"]
    );
    assert_eq!(names(lab.get("/nodes/pve02/network").await, "iface"), ["vmbr0", "vmbr1"]);
    assert_eq!(names(lab.get("/nodes/pve03/storage/local/content").await, "volid"), [TALOS_ISO]);
    assert_eq!(names(lab.get("/cluster/resources?type=vm").await, "name"), ["debian-template"]);
    assert_eq!(lab.get("/cluster/nextid").await, "100");
    assert_eq!(lab.get("/cluster/status").await[0]["quorate"], 1);
}

#[tokio::test]
async fn is_trusted_only_through_its_own_ca_and_stops_listening() {
    let (lab, other) = (Lab::start().await, Lab::start().await);
    let (client, _) = other.anonymous("GET", "/version", &[]).build_split();
    assert!(client.get(lab.sim.endpoint()).send().await.unwrap_err().is_connect());

    lab.get("/version").await;
    let request = lab.request("GET", "/version", &[]);
    lab.sim.shutdown().await;
    assert!(send(request).await.is_err());
}

#[tokio::test]
async fn reports_requests_but_not_calls_out_of_band() {
    let heard = Arc::new(Mutex::new(Vec::new()));
    let sink = heard.clone();
    let lab = Lab::with(|options| {
        options.on_request = Arc::new(move |method, path, status| {
            sink.lock().unwrap().push(format!("{method} {path} {status}"))
        });
    })
    .await;
    lab.sim.call("POST", VMS, &[("vmid", "100")]).await.unwrap();
    lab.configure(&[("cipassword", "hunter2"), ("allow-ksm", "0")]).await.data();

    assert_eq!(*heard.lock().unwrap(), ["PUT /api2/json/nodes/pve01/qemu/100/config 200"]);
    let [request] = &lab.sim.requests()[..] else { panic!("not one request") };
    assert_eq!(request.param("cipassword").unwrap(), "hunter2");
    assert!(!format!("{request:?}").contains("hunter2"));
    assert!(request.check(Version::V9).is_ok());
    assert!(request.check(Version::V8).unwrap_err().errors.contains_key("allow-ksm"));
}

#[tokio::test]
async fn reads_forms_as_the_server_does() {
    let lab = Lab::start().await;
    lab.create(&[]).await;
    let put = async |body: String| {
        send(lab.request("PUT", &format!("{VM}/config"), &[]).body(body)).await.unwrap()
    };
    put("tags=a;cores=2".into()).await.data();
    assert_eq!((&*lab.vm().config["tags"], &*lab.vm().config["cores"]), ("a", "2"));
    let repeated = put("cores=1&cores=2".into()).await;
    assert_eq!(repeated.body["errors"]["cores"], "type check ('integer') failed - got ARRAY");
    let huge = put(format!("description={}", "x".repeat(512 << 10))).await;
    assert_eq!(huge.error(), (501, "for data too large"));
}

#[tokio::test]
async fn version_8_lacks_what_came_with_9() {
    let lab = Lab::with(|options| options.version = Version::V8).await;
    assert_eq!(lab.get("/version").await["release"], "8.4");
    let reply = lab.ask("POST", VMS, &[("vmid", "100"), ("ha-managed", "1")]).await;
    assert!(reply.body["errors"]["ha-managed"].as_str().unwrap().contains("not defined in schema"));
}
