//! The command line.

use std::collections::BTreeMap;
use std::sync::Mutex;

use clap::Parser;

use super::apply::apply;
use super::change::SavedPlan;
use super::plan::{PlanOptions, plan, publish_stored};
use super::validate::validate;
use super::walk::{Invocation, Walk};
use crate::Ran;
use crate::report::Result;
use crate::state::{Address, State};

/// What `-out` has saved, by its name.
type SavedPlans = Mutex<BTreeMap<String, SavedPlan>>;

#[derive(Parser)]
#[command(no_binary_name = true)]
enum Command {
    Validate,
    Plan {
        #[arg(long)]
        out: Option<String>,
        #[arg(long)]
        detailed_exitcode: bool,
        #[command(flatten)]
        options: PlanOptions,
    },
    Apply {
        #[arg(required_unless_present = "auto_approve")]
        saved: Option<String>,
        #[arg(long)]
        auto_approve: bool,
        #[command(flatten)]
        options: PlanOptions,
    },
    Destroy {
        #[arg(long, required = true)]
        auto_approve: bool,
        #[command(flatten)]
        options: PlanOptions,
    },
    Import {
        address: String,
        id: String,
    },
    Taint {
        address: String,
    },
    Untaint {
        address: String,
    },
    #[command(subcommand)]
    State(StateCommand),
}

#[derive(clap::Subcommand)]
enum StateCommand {
    Rm { addresses: Vec<String> },
}

pub async fn execute(run: &Invocation, arguments: Vec<String>, saved: &SavedPlans) -> Ran {
    // Go's options have one dash.
    let long = |word: String| if word.starts_with('-') { format!("-{word}") } else { word };
    let command = Command::try_parse_from(arguments.into_iter().map(long));
    let command = command.unwrap_or_else(|error| panic!("the driver has no such command: {error}"));
    let code = dispatch(run, command, saved).await;
    assert_eq!(code.is_err(), run.report.has_errors(), "a failure is reported");
    run.report.finish(code.unwrap_or(1))
}

async fn dispatch(run: &Invocation, command: Command, plans: &SavedPlans) -> Result<i32> {
    let mut state = State::load(&run.folder);
    match command {
        Command::Validate => validate(run).await?,
        Command::Plan { out, detailed_exitcode, options } => {
            let made = show_plan(run, state, &options).await?;
            let code = if detailed_exitcode && !made.is_empty() { 2 } else { 0 };
            plans.lock().unwrap().extend(out.map(|name| (name, made)));
            return Ok(code);
        }
        Command::Apply { saved: Some(name), options, .. } => {
            let saved = plans.lock().unwrap().remove(&name).expect("a plan of that name is saved");
            carry_out(run, &saved, &options).await?;
        }
        Command::Apply { options, .. } => {
            carry_out(run, &show_plan(run, state, &options).await?, &options).await?;
        }
        Command::Destroy { options, .. } => {
            let options = PlanOptions { destroy: true, ..options };
            carry_out(run, &show_plan(run, state, &options).await?, &options).await?;
        }
        Command::Import { address, id } => {
            let address = Address::parse(&address);
            assert!(run.config.resources.contains_key(&address.resource), "{address} has no block");
            assert!(!state.instances.contains_key(&address), "{address} is in the state");
            let walk = Walk::new(run, 1);
            publish_stored(&walk, &state);
            let imported = walk.to_instance(&address, &walk.import(&address, id).await?);
            state.instances.insert(address, imported);
            state.save(&run.folder);
        }
        Command::Taint { ref address } | Command::Untaint { ref address } => {
            let instance = state.instances.get_mut(&Address::parse(address));
            instance.expect("it is in the state").is_tainted =
                matches!(command, Command::Taint { .. });
            state.save(&run.folder);
        }
        Command::State(StateCommand::Rm { addresses }) => {
            for name in addresses {
                let before = state.instances.len();
                state.instances.retain(|it, _| it.resource != name && it.to_string() != name);
                assert_ne!(state.instances.len(), before, "{name} is not in the state");
            }
            state.save(&run.folder);
        }
    }
    Ok(0)
}

async fn show_plan(run: &Invocation, state: State, options: &PlanOptions) -> Result<SavedPlan> {
    validate(run).await?;
    let made = plan(run, state, options).await?;
    made.outline().for_each(|line| run.report.say(line));
    run.report.say(match made.is_empty() {
        true => "No changes.".into(),
        false => {
            format!("Plan: {}.", made.tally(["to import", "to add", "to change", "to destroy"]))
        }
    });
    Ok(made)
}

async fn carry_out(run: &Invocation, plan: &SavedPlan, options: &PlanOptions) -> Result<()> {
    apply(run, plan, options.parallelism).await?;
    run.report
        .say(format!("Resources: {}.", plan.tally(["imported", "added", "changed", "destroyed"])));
    Ok(())
}
