use std::collections::BTreeMap;
use std::ffi::OsString;
use std::ops::{Deref, DerefMut};
use std::sync::{Arc, Mutex};

use futures_util::FutureExt;
use slipway_plugin::Provider;
use tokio::task::JoinHandle;

use crate::run::{Installed, Invocation, SavedPlan, execute};
use crate::terraform_data::BuiltIn;
use crate::{Clock, Folder, Ran, ShownPlan};

/// A folder with a configuration and its state, and the providers that it may use.
pub struct Project {
    folder: Folder,
    clock: Clock,
    variables: BTreeMap<String, OsString>,
    installed: BTreeMap<&'static str, Arc<Installed>>,
    saved_plans: Arc<Mutex<BTreeMap<String, SavedPlan>>>,
}

/// A command that has started. On a paused clock, it gets on only while the test waits.
pub struct Running {
    run: Arc<Invocation>,
    task: JoinHandle<Ran>,
    clock: Clock,
}

impl Project {
    /// Its only variable is `HOME`, which is its folder.
    pub fn new(clock: &Clock) -> Self {
        let (folder, clock) = (Folder::default(), clock.clone());
        let variables = [("HOME".into(), folder.path("").into())].into();
        Self { folder, clock, variables, installed: [].into(), saved_plans: Arc::default() }
            .with::<BuiltIn>()
    }

    pub fn with<P: Provider>(mut self) -> Self {
        self.installed.insert(P::NAME, Arc::new(Installed::of::<P>()));
        self
    }

    pub fn set_env(&mut self, name: &str, value: impl Into<OsString>) {
        self.variables.insert(name.into(), value.into());
    }

    /// Replaces the configuration.
    pub fn write(&self, hcl: &str) {
        self.put("main.tf", hcl);
    }

    /// Starts a command, given as to `terraform`.
    pub fn start(&self, arguments: &[&str]) -> Running {
        let environment = self.variables.clone().into_iter().collect();
        let run = Arc::new(Invocation::new(self.path(""), environment, self.installed.clone()));
        let arguments = arguments.iter().map(ToString::to_string).collect();
        let (own, saved) = (run.clone(), self.saved_plans.clone());
        let task = self.clock.spawn(async move { execute(&own, arguments, &saved).await }.boxed());
        Running { run, task, clock: self.clock.clone() }
    }

    pub fn run(&self, arguments: &[&str]) -> Ran {
        self.start(arguments).finish()
    }

    pub fn start_apply(&self) -> Running {
        self.start(&["apply", "-auto-approve"])
    }

    pub fn try_apply(&self) -> Ran {
        self.start_apply().finish()
    }

    /// Applies, and checks that the next plan is empty.
    #[track_caller]
    pub fn apply(&self) -> Ran {
        let ran = self.try_apply().ok();
        self.assert_settled();
        ran
    }

    #[track_caller]
    pub fn assert_settled(&self) -> Ran {
        self.run(&["plan", "-detailed-exitcode"]).is_empty_plan()
    }

    /// Plans, and saves that as `saved.plan`.
    #[track_caller]
    pub fn plan(&self) -> ShownPlan {
        let ran = self.run(&["plan", "-out=saved.plan"]).ok();
        ShownPlan { ran, json: self.saved_plans.lock().unwrap()["saved.plan"].to_json() }
    }

    #[track_caller]
    pub fn destroy(&self) -> Ran {
        let ran = self.run(&["destroy", "-auto-approve"]).ok();
        assert_eq!(self.addresses(), [""; 0]);
        ran
    }
}

impl Deref for Project {
    type Target = Folder;

    fn deref(&self) -> &Folder {
        &self.folder
    }
}

impl DerefMut for Project {
    fn deref_mut(&mut self) -> &mut Folder {
        &mut self.folder
    }
}

impl Running {
    /// Presses Ctrl-C.
    pub fn interrupt(&self) {
        self.run.interrupt();
    }

    pub fn has_ended(&self) -> bool {
        self.task.is_finished()
    }

    pub fn finish(self) -> Ran {
        self.clock
            .wait(self.task)
            .unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))
    }
}
