//! A machine, through one SSH connection.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use futures_util::FutureExt;
use slipway_api::{Error, Kind, Result};
use slipway_ssh::{HostKeyRefusal, Pin, Session, Target, Trust};
use slipway_wait::Deadline;
use tokio::io::AsyncRead;
use tokio::time::Instant;

use crate::script::Script;
use crate::{DEFAULT_DATA_DIR, Extras, HostKeys, K3sRole, Login, Probe, Setup};

const CONNECT_LIMIT: Duration = Duration::from_secs(15);
/// sshd may answer before the account exists, or while logins are still barred. Servers ban a
/// client that fails often, so these are few.
const PAUSES_AFTER_DENIAL: [u64; 5] = [1, 2, 4, 8, 15];

pub(crate) struct Host {
    state: Mutex<State>,
    connecting: tokio::sync::Mutex<()>,
}

struct State {
    /// Its keys are pinned as soon as they are seen.
    login: Login,
    session: Option<Arc<Session>>,
    bastion: Option<Arc<Session>>,
    host_key: Option<Pin>,
    bastion_key: Option<Pin>,
}

impl Host {
    pub fn new(login: Login) -> Arc<Self> {
        let state =
            State { login, session: None, bastion: None, host_key: None, bastion_key: None };
        Arc::new(Self { state: Mutex::new(state), connecting: Default::default() })
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn login(&self) -> Login {
        self.state().login.clone()
    }

    /// The keys that the host and its bastion have shown.
    pub fn keys(&self) -> HostKeys {
        let state = self.state();
        let bastion = state.login.bastion.as_ref().zip(state.bastion_key.as_ref());
        let bastion = bastion.map(|(bastion, key)| format!("{} {key}", bastion.host));
        HostKeys { host: state.host_key.as_ref().map(Pin::to_string), bastion }
    }

    /// Makes one try.
    pub async fn log_in(&self, deadline: &Deadline) -> Result<()> {
        self.session(deadline).await.map(drop)
    }

    /// A machine that has lost its power closes no connection.
    pub(crate) fn disconnect(&self) {
        self.state().session = None;
    }

    pub(crate) fn open_session(&self) -> Option<Arc<Session>> {
        self.state().session.clone().filter(|session| !session.is_closed())
    }

    pub(crate) fn open_bastion(&self) -> Option<Arc<Session>> {
        self.state().bastion.clone().filter(|session| !session.is_closed())
    }

    /// The connection, which is made anew only if it was lost.
    async fn session(&self, deadline: &Deadline) -> Result<Arc<Session>> {
        let _alone = self.connecting.lock().await;
        if let Some(session) = self.open_session() {
            return Ok(session);
        }
        let Login { mut target, bastion } = self.login();
        if let Some(bastion) = bastion {
            let session = match self.open_bastion() {
                Some(session) => session,
                None => connect(&bastion, deadline).await?,
            };
            let (mut state, key) = (self.state(), session.host_key().clone());
            state.login.bastion = Some(Target { trust: Trust::Pinned(key.clone()), ..bastion });
            (state.bastion, state.bastion_key) = (Some(session.clone()), Some(key));
            target.bastion = Some(session);
        }
        let session = connect(&target, deadline).await?;
        let (mut state, key) = (self.state(), session.host_key().clone());
        state.login.target.trust = Trust::Pinned(key.clone());
        (state.session, state.host_key) = (Some(session.clone()), Some(key));
        Ok(session)
    }

    /// Runs a script as root. It travels on standard input, so no other user sees it.
    pub(crate) async fn run(&self, script: Script, deadline: &Deadline) -> Result<String> {
        self.execute(&["sh", "-s"], script.finish().as_bytes(), deadline).boxed().await
    }

    pub(crate) async fn ask(&self, script: Script, deadline: &Deadline) -> Result<Probe> {
        Ok(Probe::parse(&self.run(script, deadline).await?))
    }

    pub(crate) async fn upload(
        &self,
        path: &str,
        content: impl AsyncRead,
        deadline: &Deadline,
    ) -> Result<()> {
        self.execute(&["sh", "-c", r#"cat >"$0""#, path], content, deadline).await.map(drop)
    }

    async fn execute(
        &self,
        argv: &[&str],
        stdin: impl AsyncRead,
        deadline: &Deadline,
    ) -> Result<String> {
        let output = self.session(deadline).await?.run_as_root(argv, stdin, deadline).await;
        // The command may have run or not, and the next look tells which.
        let output = output.map_err(|error| match error.kind {
            Kind::TimedOut => error.with_kind(Kind::Uncertain),
            _ => error,
        })?;
        if output.status == 0 {
            return Ok(output.stdout);
        }
        let lines: Vec<_> = output.stderr.lines().filter(|line| !line.trim().is_empty()).collect();
        let said = lines[lines.len().saturating_sub(5)..].join("; ");
        let target = self.login().target.to_string();
        if said.contains("sudo: a password is required") || said.contains("authentication is req") {
            let cause = "sudo asks for a password, and Slipway has none for this host";
            return Err(Error::new(
                Kind::Denied,
                format!("cannot become root on {target}: {cause}"),
            ));
        }
        let said = if said.is_empty() { format!("exit status {}", output.status) } else { said };
        Err(Error::new(Kind::Failed, format!("on {target}: {said}")))
    }

    /// Looks once at the service and its files.
    pub async fn inspect(&self, role: K3sRole, deadline: &Deadline) -> Result<Probe> {
        let look =
            |folder: &str| self.ask(Script::new(role, folder).call("probe_all", &[]), deadline);
        let probe = look(DEFAULT_DATA_DIR).await?;
        // A flag or a variable may name another folder.
        match probe.whole_config().data_dir() {
            folder if folder == probe.text("data_dir") => Ok(probe),
            folder => look(&folder).await,
        }
    }

    /// The same, and which files do not hold a node's settings.
    pub async fn compare(&self, setup: &Setup, deadline: &Deadline) -> Result<Probe> {
        let script = setup.script().call("probe_all", &[]).line("dry_run=yes");
        self.ask(setup.put_settings(script, &Extras::default()), deadline).await
    }

    /// The content of each file, if it exists.
    pub(crate) async fn read_files(
        &self,
        paths: &[String],
        deadline: &Deadline,
    ) -> Result<impl Fn(&str) -> Option<String> + use<>> {
        let show = |script: Script, path: &String| script.call("show", &[&hex::encode(path), path]);
        let script = paths.iter().fold(Script::new(K3sRole::Server, DEFAULT_DATA_DIR), show);
        let found = self.ask(script, deadline).await?;
        Ok(move |path: &str| found.file(&hex::encode(path)))
    }

    /// Waits until SSH lets us in and cloud-init has ended, through a reboot if there is one.
    pub(crate) async fn await_boot(&self, probe: Script, deadline: &Deadline) -> Result<Probe> {
        let mut wait = deadline.waiting_for(format!("{} to boot", self.login().target));
        let mut pauses = PAUSES_AFTER_DENIAL.into_iter();
        loop {
            let seen = match wait.race(self.ask(probe.clone(), deadline)).await? {
                // cloud-init's last stage waits for k3s, which may never become ready.
                Ok(found) if !found.has("booting") || found.has("role") => return Ok(found),
                Ok(_) => "cloud-init is still running".to_owned(),
                Err(error) if error.kind == Kind::Unauthenticated => {
                    let seen = error.to_string();
                    let until = Instant::now() + Duration::from_secs(pauses.next().ok_or(error)?);
                    while Instant::now() < until {
                        wait.pause(&seen).await?;
                    }
                    seen
                }
                Err(error) if error.is_transient() => error.to_string(),
                Err(error) => return Err(error),
            };
            wait.pause(seen).await?;
        }
    }
}

async fn connect(target: &Target, deadline: &Deadline) -> Result<Arc<Session>> {
    match Session::connect(target, &deadline.within(CONNECT_LIMIT)).await {
        Err(error) if error.kind == Kind::TimedOut => {
            Err(Error::new(Kind::Unreachable, format!("cannot reach {target} over SSH: no answer")))
        }
        session => Ok(Arc::new(session?)),
    }
}

/// Whether a host showed another key than the one that was given or recorded.
pub fn is_unexpected_host_key(error: &Error) -> bool {
    matches!(error.find_cause(), Some(HostKeyRefusal::Unexpected { .. }))
}
