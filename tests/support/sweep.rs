//! Makes each request of a resource's create, update and destroy go wrong in turn.

use std::time::Duration;

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use slipway_lab::faults::CallFault;

use super::{Project, is_soak};

/// How long a reply is held back, for Ctrl-C to arrive. Whether it does or not, the outcome must be
/// sound.
pub const HOLD: Duration = Duration::from_millis(400);
/// No step has as many requests.
const MOST_REQUESTS: usize = 200;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum FaultKind {
    /// The server says no.
    Error,
    /// A proxy says that it could not pass the request on.
    ErrorPage,
    LostReply,
    CtrlC,
}

impl From<FaultKind> for CallFault {
    fn from(kind: FaultKind) -> Self {
        match kind {
            FaultKind::Error | FaultKind::ErrorPage => Self::Error,
            FaultKind::LostReply => Self::LostReply,
            FaultKind::CtrlC => Self::SlowReply(HOLD),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Step {
    Create,
    Update,
    Destroy,
}

pub trait Subject {
    const FAULTS: &[FaultKind] = &[FaultKind::Error, FaultKind::LostReply, FaultKind::CtrlC];
    /// The fewest requests that each step makes. How often it polls varies.
    const REQUESTS: [usize; 3];

    fn project(&self) -> &Project;
    /// Writes the configuration, and returns the command that takes the step.
    fn prepare(&self, step: Step) -> &'static str;
    fn inject(&self, kind: FaultKind, nth: usize);
    fn has_struck(&self) -> bool;
    fn clear(&self);
    /// The servers hold what was asked for, once, and nothing else.
    fn assert_converged(&self, step: Step);
}

/// With `SLIPWAY_SOAK=1`, every fault at every request. Otherwise one of each for each step, by lot.
pub fn sweep<S: Subject>(subject: &S, seed: u64) {
    const STEPS: [Step; 3] = [Step::Create, Step::Update, Step::Destroy];
    if !is_soak() {
        let mut random = StdRng::seed_from_u64(seed);
        let kinds: Vec<_> = S::FAULTS.choose_multiple(&mut random, STEPS.len()).collect();
        for (step, kind) in STEPS.into_iter().zip(kinds) {
            let nth = random.random_range(1..=S::REQUESTS[step as usize]);
            assert!(take(subject, step, *kind, nth), "{step:?} has fewer than {nth} requests");
        }
        return;
    }
    let only = std::env::var("SLIPWAY_FAULT").ok();
    let is_wanted = |it: &&FaultKind| only.as_ref().is_none_or(|name| *name == format!("{it:?}"));
    for kind in S::FAULTS.iter().filter(is_wanted) {
        let lives = (1..MOST_REQUESTS).map(|nth| STEPS.map(|it| take(subject, it, *kind, nth)));
        let lives: Vec<_> = lives.take_while(|struck| struck.contains(&true)).collect();
        let counts = STEPS.map(|step| lives.iter().filter(|struck| struck[step as usize]).count());
        println!("swept {}: {kind:?} struck {counts:?} times", std::any::type_name::<S>());
        assert!(counts.iter().zip(S::REQUESTS).all(|(count, fewest)| *count >= fewest));
    }
}

/// Takes a step, and once more if that fails. Returns whether there was an `nth` request.
pub fn take(subject: &impl Subject, step: Step, kind: FaultKind, nth: usize) -> bool {
    println!("{kind:?} at request {nth} of {step:?}");
    let (project, command) = (subject.project(), [subject.prepare(step), "-auto-approve"]);
    subject.inject(kind, nth);
    let ran = project.keeping_secrets(|| {
        let logged = ["TF_LOG_PROVIDER=trace", project.cli.program()];
        let mut running = project.spawn("env", &[logged, command].concat());
        if kind == FaultKind::CtrlC {
            running.interrupt_once(|| subject.has_struck());
        }
        running.finish()
    });
    let ran = ran.never_says("Bug in the provider").never_says("differs from the plan");
    let has_struck = subject.has_struck();
    subject.clear();
    if ran.code != Some(0) {
        assert!(has_struck, "it failed by itself:\n{}", ran.diagnostics());
        println!("{}", ran.diagnostics());
        project.run(&command).ok();
    }
    if command[0] == "apply" {
        project.assert_settled();
    }
    subject.assert_converged(step);
    has_struck
}
