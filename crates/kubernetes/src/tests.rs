//! The client against an API server of canned replies, in the process.

use std::convert::Infallible;
use std::sync::{Arc, Mutex};

use hyper::{Request, Response};
use kube::client::Body;
use kube::{Client, Config};
use serde_json::{Value, json};

use crate::{CORDON_MARK, Drain, DrainFor, Kubernetes, Readiness};

const NODES: &str = "GET /api/v1/nodes";
const GET_NODE: &str = "GET /api/v1/nodes/n1";
const PATCH_NODE: &str = "PATCH /api/v1/nodes/n1";
const EVICT_WEB: &str = "POST /api/v1/namespaces/default/pods/web/eviction";

/// The requests other than reads, with their bodies.
type Writes = Arc<Mutex<Vec<(String, Value)>>>;

fn serving(replies: Vec<(&'static str, Value)>) -> (Kubernetes, Writes) {
    let (replies, writes) = (Arc::new(replies), Writes::default());
    let seen = writes.clone();
    let server = tower::service_fn(move |request: Request<Body>| {
        let (replies, seen) = (replies.clone(), seen.clone());
        async move {
            let line = format!("{} {}", request.method(), request.uri().path());
            let reply = replies.iter().find(|(it, _)| *it == line);
            let reply = reply.map_or_else(|| refusal(404, "not found"), |(_, it)| it.clone());
            if !line.starts_with("GET") {
                let is_dry_run = request.uri().to_string().contains("dryRun=All");
                let body = request.into_body().collect_bytes().await.unwrap();
                let line = if is_dry_run { format!("{line} (dry run)") } else { line };
                seen.lock().unwrap().push((line, serde_json::from_slice(&body).unwrap()));
            }
            let response = Response::builder().status(reply["code"].as_u64().unwrap_or(200) as u16);
            Ok::<_, Infallible>(response.body(Body::from(reply.to_string().into_bytes())).unwrap())
        }
    });
    let servers = vec![("cp1".to_owned(), Client::new(server, "default"))];
    (Kubernetes { servers, settings: Config::new(Default::default()) }, writes)
}

fn refusal(code: u16, message: &str) -> Value {
    let reason = if code == 404 { "NotFound" } else { "" };
    json!({ "kind": "Status", "status": "Failure", "code": code, "reason": reason, "message": message })
}

fn list(items: &[Value]) -> Value {
    json!({ "metadata": {}, "items": items })
}

fn node(name: &str) -> Value {
    json!({ "metadata": { "name": name } })
}

fn pod(name: &str) -> Value {
    json!({ "metadata": { "name": name, "namespace": "default", "uid": name } })
}

fn with_pods(pods: &[Value]) -> (Kubernetes, Writes) {
    with_budgets(pods, &[])
}

fn with_budgets(pods: &[Value], budgets: &[Value]) -> (Kubernetes, Writes) {
    let mut cordoned = node("n1");
    cordoned["spec"] = json!({ "unschedulable": true });
    serving(vec![
        (NODES, list(&[cordoned, node("n2")])),
        ("GET /api/v1/pods", list(pods)),
        ("GET /apis/policy/v1/poddisruptionbudgets", list(budgets)),
        (EVICT_WEB, json!({ "kind": "Status", "status": "Success", "code": 201 })),
    ])
}

fn lines(writes: &Writes) -> Vec<String> {
    writes.lock().unwrap().iter().map(|(line, _)| line.clone()).collect()
}

#[tokio::test]
async fn a_drain_does_not_chase_a_replacement_even_under_the_same_name() {
    let (mut web, mut drain) = (pod("web"), Drain::new(DrainFor::Reboot));
    web["metadata"]["ownerReferences"] = json!([{ "kind": "StatefulSet", "controller": true }]);
    let error = with_pods(&[web.clone()]).0.evict_pods("n1", &mut drain).await.unwrap_err();
    assert_eq!(error.message, "pod default/web is still terminating");
    web["metadata"]["uid"] = json!("replacement");
    let (kubernetes, writes) = with_pods(&[web]);
    kubernetes.evict_pods("n1", &mut drain).await.unwrap();
    assert_eq!(lines(&writes), [""; 0]);
}

#[tokio::test]
async fn a_bare_pod_is_evicted_only_for_a_removal_and_its_budget_is_asked_before_a_reboot() {
    for (purpose, sent, spared) in [
        (DrainFor::Removal, vec![EVICT_WEB.to_owned()], 0),
        (DrainFor::Reboot, vec![format!("{EVICT_WEB} (dry run)")], 1),
        (DrainFor::Restart, vec![], 0),
    ] {
        let ((kubernetes, writes), mut drain) = (with_pods(&[pod("web")]), Drain::new(purpose));
        let is_done = kubernetes.evict_pods("n1", &mut drain).await.is_ok();
        assert_eq!((lines(&writes), drain.spared().len()), (sent, spared));
        assert_eq!(is_done, purpose != DrainFor::Removal);
    }
}

#[tokio::test]
async fn the_bare_pods_that_a_reboot_stops_count_against_their_budget_together() {
    let pods = ["web", "web2"].map(|name| {
        let mut pod = pod(name);
        pod["metadata"]["labels"] = json!({ "app": "web" });
        pod["status"] = json!({ "conditions": [{ "type": "Ready", "status": "True" }] });
        pod
    });
    let drain = async |namespace: &str, app: &str, allowed: u8| {
        let budget = json!({
            "metadata": { "name": "few", "namespace": namespace },
            "spec": { "selector": { "matchLabels": { "app": app } } },
            "status": { "disruptionsAllowed": allowed },
        });
        with_budgets(&pods, &[budget]).0.evict_pods("n1", &mut Drain::new(DrainFor::Reboot)).await
    };
    let held = drain("default", "web", 1).await.unwrap_err().message;
    assert!(
        held.contains("web, web2 together, but the PodDisruptionBudget default/few allows 1"),
        "{held}"
    );
    for (namespace, app, allowed) in [("default", "web", 2), ("default", "db", 1), ("x", "web", 1)]
    {
        drain(namespace, app, allowed).await.unwrap();
    }
}

#[tokio::test]
async fn a_job_that_cannot_be_patched_is_kept_while_it_runs_or_if_the_new_one_is_invalid() {
    let job = json!({ "apiVersion": "batch/v1", "kind": "Job", "metadata": { "name": "j" } });
    let served = json!({
        "name": "jobs", "singularName": "job", "kind": "Job", "namespaced": true, "verbs": [],
    });
    let immutable = "spec.template: Invalid value: {\"secret\": 1}: field is immutable";
    for (active, creation) in [(1, 409), (0, 422)] {
        let mut old = job.clone();
        old["status"] = json!({ "active": active });
        let (kubernetes, writes) = serving(vec![
            (NODES, list(&[])),
            ("GET /apis/batch/v1", json!({ "groupVersion": "batch/v1", "resources": [served] })),
            ("GET /apis/batch/v1/namespaces/default/jobs/j", old),
            ("PATCH /apis/batch/v1/namespaces/default/jobs/j", refusal(422, immutable)),
            ("POST /apis/batch/v1/namespaces/default/jobs", refusal(creation, "no")),
        ]);
        let rejected = kubernetes.apply(std::slice::from_ref(&job), "talos").await.unwrap();
        assert_eq!(rejected[0].reason, "spec.template: field is immutable");
        assert!(!lines(&writes).iter().any(|line| line.starts_with("DELETE")));
    }
}

#[tokio::test]
async fn a_drain_cordons_evicts_only_what_can_move_and_names_the_budget_that_holds_it() {
    let (mut daemon, mut mirror, mut done) = (pod("daemon"), pod("mirror"), pod("done"));
    daemon["metadata"]["ownerReferences"] = json!([{ "kind": "DaemonSet" }]);
    mirror["metadata"]["annotations"] = json!({ "kubernetes.io/config.mirror": "" });
    done["status"] = json!({ "phase": "Succeeded" });
    let mut held = refusal(429, "Cannot evict pod.");
    held["details"] = json!({ "causes": [{ "message": "The disruption budget keep needs 1" }] });
    let (kubernetes, writes) = serving(vec![
        (NODES, list(&[node("n1"), node("n2")])),
        (PATCH_NODE, node("n1")),
        ("GET /api/v1/pods", list(&[daemon, mirror, done, pod("web")])),
        (EVICT_WEB, held),
    ]);
    let error = kubernetes.evict_pods("n1", &mut Drain::new(DrainFor::Removal)).await.unwrap_err();
    assert!(error.is_transient());
    assert_eq!(
        error.message,
        "pod default/web cannot be evicted: Cannot evict pod. The disruption budget keep needs 1"
    );
    let writes = writes.lock().unwrap();
    assert_eq!(writes.iter().map(|(line, _)| line).collect::<Vec<_>>(), [PATCH_NODE, EVICT_WEB]);
    assert_eq!(writes[0].1["spec"]["unschedulable"], true);
    assert_eq!(writes[0].1["metadata"]["annotations"][CORDON_MARK], "true");
}

#[tokio::test]
async fn the_only_node_is_not_drained() {
    let (kubernetes, writes) = serving(vec![(NODES, list(&[node("n1")]))]);
    kubernetes.evict_pods("n1", &mut Drain::new(DrainFor::Removal)).await.unwrap();
    assert!(writes.lock().unwrap().is_empty());
}

#[tokio::test]
async fn only_our_own_cordon_is_lifted() {
    for (annotations, patches) in [(json!({}), 0), (json!({ CORDON_MARK: "true" }), 1)] {
        let mut cordoned = node("n1");
        cordoned["spec"] = json!({ "unschedulable": true });
        cordoned["metadata"]["annotations"] = annotations;
        let (kubernetes, writes) = serving(vec![(GET_NODE, cordoned), (PATCH_NODE, node("n1"))]);
        kubernetes.uncordon("n1").await.unwrap();
        assert_eq!(writes.lock().unwrap().len(), patches);
    }
}

#[tokio::test]
async fn a_node_is_deleted_only_once_its_finalizers_are_lifted() {
    let mut staying = node("n1");
    staying["metadata"]["finalizers"] = json!(["example.org/slow"]);
    let (kubernetes, _) =
        serving(vec![(GET_NODE, node("n1")), ("DELETE /api/v1/nodes/n1", staying)]);
    let error = kubernetes.delete_node("n1").await.unwrap_err();
    assert!(error.is_transient() && error.message.ends_with("finalizers: example.org/slow"));
    serving(Vec::new()).0.delete_node("n1").await.unwrap();
}

#[tokio::test]
async fn a_refusal_is_transient_and_keeps_its_cause() {
    let (kubernetes, _) = serving(vec![(GET_NODE, refusal(403, "forbidden"))]);
    let error = kubernetes.find_node("n1").await.err().unwrap();
    assert_eq!(error.message, "the Kubernetes API returned an error: forbidden");
    assert!(error.is_transient() && error.find_cause::<kube::Error>().is_some());
}

#[tokio::test]
async fn a_readiness_check_explains_a_connection_that_is_reset() {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(async move {
        // Closing a connection with unread data resets it.
        while let Ok((stream, _)) = listener.accept().await {
            stream.peek(&mut [0]).await.ok();
        }
    });
    let seen = serving(Vec::new()).0.readiness(&url).await;
    let is_explained = matches!(&seen, Readiness::NotReady(why) if why.contains("usually means"));
    assert!(is_explained, "{seen:?}");
}
