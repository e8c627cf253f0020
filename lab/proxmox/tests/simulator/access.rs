//! Tickets, tokens and privileges.

use serde_json::Value;
use slipway_lab_proxmox::{Grant, Version};

use crate::lab::{Lab, Params, Reply, VM, VMS, send};

async fn login(lab: &Lab, user: &str, password: &str) -> Reply {
    send(lab.anonymous("POST", "/access/ticket", &[("username", user), ("password", password)]))
        .await
        .unwrap()
}

async fn with_ticket(
    lab: &Lab,
    session: &Value,
    csrf: &Value,
    method: &str,
    params: Params<'_>,
) -> Reply {
    let request = lab
        .anonymous(method, &format!("{VM}/config"), params)
        .header("Cookie", format!("PVEAuthCookie={}", session["ticket"].as_str().unwrap()))
        .header("CSRFPreventionToken", csrf.as_str().unwrap_or_default());
    send(request).await.unwrap()
}

#[tokio::test]
async fn a_ticket_needs_its_csrf_token_to_write_and_can_be_renewed() {
    let lab = Lab::start().await;
    lab.create(&[]).await;
    assert_eq!(login(&lab, "root@pam", "wrong").await.error(), (401, "authentication failure"));
    let session = login(&lab, "root@pam", &lab.sim.root_password()).await.data();
    let (csrf, root_only) = (&session["CSRFPreventionToken"], &[("affinity", "0-1")]);

    with_ticket(&lab, &session, &Value::Null, "GET", &[]).await.data();
    let forged = with_ticket(&lab, &session, &Value::Null, "PUT", root_only).await;
    assert_eq!(forged.error(), (401, "Permission denied - invalid csrf token"));
    with_ticket(&lab, &session, csrf, "PUT", root_only).await.data();

    let renewed = login(&lab, "root@pam", session["ticket"].as_str().unwrap()).await.data();
    with_ticket(&lab, &renewed, csrf, "GET", &[]).await.data();
    lab.sim.expire_tickets();
    assert_eq!(with_ticket(&lab, &renewed, csrf, "GET", &[]).await.status, 401);
}

#[tokio::test]
async fn a_ticket_that_awaits_a_second_factor_opens_nothing() {
    let lab = Lab::start().await;
    let password = lab.sim.add_user("ops@pve", &[Grant::all("/")]);
    lab.sim.require_second_factor("ops@pve");
    let session = login(&lab, "ops@pve", &password).await.data();
    assert_eq!(session["NeedTFA"], 1);
    assert_eq!(
        with_ticket(&lab, &session, &Value::Null, "GET", &[]).await.error(),
        (401, "No ticket")
    );
}

#[tokio::test]
async fn a_code_must_name_its_kind_and_is_good_for_one_login() {
    let lab = Lab::start().await;
    let password = lab.sim.add_user("ops@pve", &[Grant::all("/")]);
    let code = lab.sim.require_second_factor("ops@pve");
    let named = format!("totp:{code}");
    for (otp, status) in [(&code, 401), (&named, 200), (&named, 401)] {
        let params = [("username", "ops@pve"), ("password", &password), ("otp", otp)];
        let reply = send(lab.anonymous("POST", "/access/ticket", &params)).await.unwrap();
        assert_eq!((reply.status, &reply.body["data"]["NeedTFA"]), (status, &Value::Null));
    }
}

#[tokio::test]
async fn tags_need_a_privilege_on_the_vm_itself_which_a_new_one_lacks() {
    let mut lab = Lab::start().await;
    lab.ask("POST", "/pools", &[("poolid", "team")]).await.data();
    lab.token = lab.sim.add_token("ops@pve!a", &[Grant::all("/pool/team")]);
    let tagged = [("vmid", "100"), ("pool", "team"), ("tags", "web")];
    let status = lab.run("POST", "/nodes/pve01/qemu", &tagged).await;
    assert!(status.ends_with("(/vms/100, VM.Config.Options)"), "{status}");
    lab.create(&[("pool", "team")]).await;
    lab.configure(&[("tags", "web")]).await.data();
}

#[tokio::test]
async fn only_root_locks_and_unlocks_a_vm() {
    let lab = Lab::start().await;
    lab.create(&[]).await;
    let (path, lock) = ("/nodes/pve01/qemu/100/config", [("lock", "backup")]);
    assert_eq!(lab.configure(&lock).await.reason, "only root can set 'lock' config");
    lab.sim.call("PUT", path, &lock).await.unwrap();
    assert_eq!(lab.configure(&[("cores", "2")]).await.reason, "VM is locked (backup)");
    assert_eq!(lab.power("start", &[]).await, "VM is locked (backup)");
    lab.sim.call("PUT", path, &[("delete", "lock"), ("skiplock", "1")]).await.unwrap();
    assert_eq!(lab.power("start", &[]).await, "OK");
}

#[tokio::test]
async fn roots_own_token_is_not_root() {
    let mut lab = Lab::start().await;
    lab.create(&[]).await;
    lab.token = lab.sim.add_token("root@pam!ci", &[Grant::all("/")]);
    for (key, value, refusal) in [
        ("args", "-S", "only root can set 'args' config"),
        ("delete", "vmgenid", "only root can set 'vmgenid' config"),
        ("hostpci0", "0000:01:00.0", "only root can set 'hostpci0' config for non-mapped devices"),
        ("usb0", "host=1-2", "only root can set 'usb0' config for real devices"),
    ] {
        assert_eq!(lab.configure(&[(key, value)]).await.error(), (500, refusal));
    }
    lab.configure(&[("hostpci0", "mapping=gpu"), ("serial0", "socket")]).await.data();
}

#[tokio::test]
async fn a_missing_privilege_is_named() {
    let mut lab = Lab::start().await;
    lab.create(&[]).await;
    for (missing, key, value, named) in [
        ("VM.Config.CPU", "cores", "2", "/vms/100"),
        ("Sys.Modify", "startup", "order=1", "/"),
        ("SDN.Use", "net0", "virtio,bridge=vmbr0,tag=7", "/sdn/zones/localnetwork/vmbr0/7"),
        ("Datastore.AllocateSpace", "scsi0", "local-lvm:1", "/storage/local-lvm"),
    ] {
        lab.token = lab.sim.add_token("ops@pve!narrow", &[Grant::all_except("/", &[missing])]);
        let expected = format!("Permission check failed ({named}, {missing})");
        assert_eq!(lab.configure(&[(key, value)]).await.error(), (403, &*expected));
        assert_eq!(lab.get("/access/permissions").await["/"][missing], Value::Null);
    }
}

#[tokio::test]
async fn the_agents_privilege_depends_on_the_version() {
    for (version, named) in [
        (Version::V8, "VM.Monitor"),
        (Version::V9, "VM.GuestAgent.Audit|VM.GuestAgent.Unrestricted"),
    ] {
        let mut lab = Lab::with(|options| options.version = version).await;
        lab.token = lab.sim.add_token("ops@pve!reader", &[Grant::new("/", &["VM.Audit"])]);
        let reply = lab.ask("GET", &format!("{VM}/agent/network-get-interfaces"), &[]).await;
        assert_eq!(reply.error(), (403, &*format!("Permission check failed (/vms/100, {named})")));
    }
}

#[tokio::test]
async fn a_pools_grant_covers_its_members_and_hides_the_rest() {
    let mut lab = Lab::start().await;
    lab.ask("POST", "/pools", &[("poolid", "team")]).await.data();
    lab.token = lab.sim.add_token("ops@pve!team", &[Grant::all("/pool/team")]);
    assert_eq!(
        lab.ask("POST", VMS, &[("vmid", "100")]).await.error(),
        (403, "Permission check failed")
    );
    lab.create(&[("pool", "team"), ("cores", "2")]).await;

    let listed = lab.get("/cluster/resources?type=vm").await;
    assert_eq!((listed.as_array().unwrap().len(), &listed[0]["pool"]), (1, &"team".into()));
    assert_eq!(lab.get("/pools?poolid=team").await[0]["members"][0]["vmid"], 100);
    assert_eq!(lab.ask("GET", "/cluster/nextid", &[("vmid", "9000")]).await.status, 400);
}

#[tokio::test]
async fn a_token_reads_the_users_and_its_own_users_privileges_only_if_it_may_audit() {
    let mut lab = Lab::with(|options| options.version = Version::V8).await;
    let users = lab.ask("GET", "/access/users", &[("full", "1")]).await.data();
    assert_eq!(users[1]["userid"], "slipway@pve");
    assert_eq!(users[1]["tokens"][0]["tokenid"], "lab");
    let of_user = [("userid", "slipway@pve"), ("path", "/")];
    assert_eq!(lab.ask("GET", "/access/permissions", &of_user).await.data()["/"]["VM.Monitor"], 1);

    lab.token = lab
        .sim
        .add_token("slipway@pve!weak", &[Grant::all_except("/", &["Sys.Audit", "User.Modify"])]);
    assert_eq!(lab.get("/access/users").await, Value::Array(Vec::new()));
    assert_eq!(
        lab.ask("GET", "/access/permissions", &of_user).await.error(),
        (403, "Permission check failed (/access, Sys.Audit)")
    );
}
