//! One VM's life: random edits, with an administrator at work in between.

use std::collections::BTreeMap;

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use slipway_driver::{Project, Ran};

use super::arguments::{Argument, DISKS};
use super::by_hand::meddle;
use super::hcl::Hcl;
use super::schema::Schema;
use super::server::{SeenVm, Server};
use super::verdict::{Applied, require};

/// What a server offers to a history.
pub struct Stage<'a> {
    pub server: &'a dyn Server,
    pub schema: &'static Schema,
    pub arguments: &'a [Argument],
    pub template: u32,
    pub iso: String,
}

/// How many edits met each case.
pub type Tally = BTreeMap<&'static str, usize>;

pub struct History<'a> {
    stage: &'a Stage<'a>,
    random: StdRng,
    project: Project,
    resource_type: &'static str,
    id: u32,
    hcl: Hcl,
    /// What was done, for the report of a failure.
    steps: Vec<String>,
}

impl<'a> History<'a> {
    pub fn new(stage: &'a Stage<'a>, seed: u64, id: u32) -> Self {
        let mut random = StdRng::seed_from_u64(seed);
        let (schema, mut hcl) = (stage.schema, Hcl::new(stage.schema));
        hcl.set(schema.id, &id.to_string());
        hcl.set(schema.starts, &random.random_ratio(3, 5).to_string());
        hcl.set(schema.may_restart, &random.random_ratio(3, 5).to_string());
        if random.random_ratio(1, 3) {
            hcl.set(schema.clone_source, &stage.template.to_string());
        }
        let resource_type = *schema.types.choose(&mut random).unwrap();
        let project = stage.server.new_project();
        Self { stage, random, project, resource_type, id, hcl, steps: Vec::new() }
    }

    /// Creates the VM, edits it and destroys it.
    pub fn play(mut self, edits: usize, tally: &mut Tally) -> Result<(), String> {
        self.project.write(&self.hcl.render(self.resource_type));
        self.project.apply();
        let played = (0..edits).try_for_each(|_| self.edit(tally));
        let vm = self.stage.server.look(self.id);
        let unprotected = [("protection", "0")];
        self.stage.server.request("PUT", &format!("{}/config", vm.path), &unprotected).unwrap();
        // The last edit may be one that no command takes.
        self.project.write("");
        self.project.apply();
        played.map_err(|fault| {
            let hcl = self.hcl.render(self.resource_type).replace('\n', "; ");
            let steps = self.steps[self.steps.len().saturating_sub(3)..].join("\n  ");
            format!("{fault}\nafter:\n  {steps}\nwith: {hcl}\nleaving: {vm}")
        })
    }

    fn edit(&mut self, tally: &mut Tally) -> Result<(), String> {
        let server = self.stage.server;
        let settled = server.look(self.id);
        let is_meddled = self.random.random_ratio(1, 3);
        if is_meddled {
            let done = meddle(server, &settled, &mut self.hcl, &mut self.random);
            self.steps.push(format!("by hand: {done}"));
        }
        let (before, former) = (server.look(self.id), self.hcl.clone());
        if before.process.is_some() != settled.process.is_some() {
            server.await_listing();
        }
        let changes: Vec<_> =
            (0..self.random.random_range(1..=3)).map(|_| self.change_argument()).collect();
        self.steps.push(format!("edit: {} (pending: {:?})", changes.join(", "), before.pending));

        let converged = self.converge(&settled, &before)?;
        let cases = [
            ("edits", true),
            ("converged", converged),
            ("converged while stopped", converged && before.process.is_none()),
            ("converged while running", converged && before.process.is_some()),
            ("converged over a pending change", converged && !before.pending.is_empty()),
            ("converged over a change by hand", converged && is_meddled),
        ];
        cases.iter().for_each(|(case, holds)| *tally.entry(case).or_default() += *holds as usize);
        if !converged {
            self.hcl = former;
            self.steps.push("the edit is taken back".into());
        }
        // What was done by hand can stand in the way as well, until the VM is stopped.
        if !converged && is_meddled && !self.converge(&settled, &before)? {
            self.steps.push("the VM is to be stopped".into());
            if self.hcl.schema.manages_power {
                self.hcl.set(self.hcl.schema.starts, "false");
            } else {
                server.request("POST", &format!("{}/status/stop", before.path), &[])?;
                server.await_listing();
            }
            self.converge(&settled, &server.look(self.id))?;
        }
        Ok(())
    }

    /// Sets one argument, or removes it or its block, so that the HCL is no longer the same.
    fn change_argument(&mut self) -> String {
        let (random, schema) = (&mut self.random, self.stage.schema);
        let former = self.hcl.render("");
        loop {
            let argument = self.stage.arguments.choose(random).unwrap();
            let disk = format!("disk:{}", DISKS[random.random_range(0..6).max(2) - 2]);
            let card = format!("{}:{}", schema.card, u8::from(random.random_ratio(1, 3)));
            let path = argument.path.replace("DISK", &disk).replace("CARD", &card);
            let block = path.split('.').next().unwrap();
            let done = match random.random_range(0..10) {
                0 | 1 if block != path => Some(block),
                0..=4 if !schema.required.contains(&argument.path) => Some(&*path),
                _ => None,
            };
            let done = if let Some(removed) = done {
                self.hcl.remove(removed);
                format!("no {removed}")
            } else {
                let value = argument.values.choose(random).unwrap();
                let value = value.replace("ISO", &format!("{:?}", self.stage.iso));
                self.hcl.set(&path, &value);
                format!("{path} = {value}")
            };
            if self.hcl.render("") != former {
                return done;
            }
        }
    }

    /// Returns `false` if the plan refuses.
    fn converge(&mut self, settled: &SeenVm, before: &SeenVm) -> Result<bool, String> {
        let run = |command: &[&str]| self.project.run(command);
        let succeeded = |ran: &Ran| ran.code == Some(0);
        self.project.write(&self.hcl.render(self.resource_type));
        let plan = run(&["plan", "-out=edit.plan"]);
        if !succeeded(&plan) {
            let why = plan.text();
            let is_refusal = ["Cannot plan", "Invalid value", "cannot shrink", "needs a restart"];
            require!(is_refusal.iter().any(|it| why.contains(it)), "the plan broke: {why}");
            let after = self.stage.server.look(self.id);
            require!(after.config == before.config, "a plan that failed changed the VM");
            self.steps.push(format!("refused: {why}"));
            return Ok(false);
        }
        let plan = plan.text();
        let applied = run(&["apply", "edit.plan"]);
        require!(succeeded(&applied), "the apply failed: {}\nplan: {plan}", applied.text());
        let next = run(&["plan", "-detailed-exitcode"]);
        require!(succeeded(&next), "the next plan is not empty: {}", next.text());
        let after = &self.stage.server.look(self.id);
        let identity = |vm: &SeenVm| vm.stored("smbios1:uuid").map(str::to_owned);
        require!(identity(after) == identity(before), "the VM was replaced");
        let (resource_type, hcl, apply) = (self.resource_type, &self.hcl, &applied.text());
        let judged = Applied { resource_type, hcl, plan: &plan, apply, settled, before, after };
        let why = |fault| format!("{fault}\nplan: {plan}\nbefore: {before}");
        judged.judge(self.stage.arguments).map_err(why).map(|()| true)
    }
}
