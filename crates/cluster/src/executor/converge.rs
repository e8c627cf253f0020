//! The loop of one apply: observe, decide, and then wait or take a wave of steps.

use std::collections::HashMap;
use std::net::Ipv4Addr;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::join_all;
use slipway_api::{Error, Result};
use slipway_wait::Wait;
use tokio::time::Instant;

use super::run::Run;
use crate::planner::{Decision, next};
use crate::{Freshness, Step};

/// A step that keeps succeeding and keeps being called for is not working.
const MOST_REPEATS: usize = 3;
/// A look asks about every machine.
const BETWEEN_LOOKS: Duration = Duration::from_secs(1);

impl Run<'_> {
    pub async fn converge(&mut self) -> Result<()> {
        self.look(Freshness::Settled).await?;
        self.prepare().await?;
        let mut repeats = HashMap::<String, usize>::new();
        let mut waiting: Option<Wait> = None;
        loop {
            let obstacle = match next(&self.pool.spec, &self.observed) {
                Decision::Done => {
                    self.check_seen_done()?;
                    return match self.pool.spec.is_control_plane() && !repeats.is_empty() {
                        true => {
                            self.pool.distribution.await_endpoint(&self.deadline.renewed()).await
                        }
                        false => Ok(()),
                    };
                }
                Decision::Refuse(why) => return Err(Error::refused(why)),
                Decision::Wait(why) => Some(why),
                Decision::Take { steps, gated, .. } => {
                    let obstacle = self.obstacle_to(&steps, gated).await?;
                    if obstacle.is_none() {
                        count_repeats(&steps, &mut repeats)?;
                        self.take_all(&steps).await?;
                    }
                    obstacle
                }
            };
            match obstacle {
                None => waiting = None,
                Some(obstacle) => {
                    let what = "the cluster to be healthy enough for the next step";
                    let wait =
                        waiting.get_or_insert_with(|| self.deadline.renewed().waiting_for(what));
                    wait.pause(obstacle).await?;
                    wait.race(tokio::time::sleep(BETWEEN_LOOKS)).await?;
                }
            }
            let had_answered = self.has_api_answered;
            self.look(Freshness::Current).await?;
            // The first look saw no Node's version and no volume.
            if self.has_api_answered && !had_answered && !self.is_creating {
                self.prepare().await?;
            }
        }
    }

    /// Every step runs to its end, though another has failed.
    async fn take_all(&mut self, steps: &[Step]) -> Result<()> {
        let addresses = self.allot_addresses(steps).await?;
        let taken = steps
            .iter()
            .zip(addresses)
            .map(|(step, address)| self.take(step, address, steps.len()).boxed());
        let results = join_all(taken).await;
        for (step, result) in steps.iter().zip(&results) {
            let Some(at) = self.observed.members.iter().position(|it| it.name() == step.node())
            else {
                continue;
            };
            match step {
                _ if result.is_err() => {}
                Step::Start { node, .. } => drop(self.starts.insert(node.clone(), Instant::now())),
                Step::Forget { .. } | Step::Delete { .. } => drop(self.observed.members.remove(at)),
                Step::Adopt { .. } => {
                    self.observed.unadopted.remove(&self.observed.members[at].machine.mark.uuid);
                }
                Step::Abandon { .. } => {
                    self.observed
                        .removed
                        .insert(self.observed.members[at].machine.mark.uuid.clone());
                }
                _ => {}
            }
        }
        let mut failures = results.into_iter().filter_map(Result::err);
        let Some(first) = failures.next() else { return Ok(()) };
        let all = failures.fold(first.message.clone(), |all, it| format!("{all}\n\n{it}"));
        Err(first.with_message(all))
    }

    async fn take(&self, step: &Step, address: Option<Ipv4Addr>, at_once: usize) -> Result<()> {
        let ([beginning, end], node) = (step.reasons(), step.node());
        self.journal.record(node, beginning, &step.to_string()).await;
        let (member, deadline) = (self.observed.member(node), &self.deadline.renewed());
        let result = match (step, member) {
            (Step::Create { host, hardware, replaces, .. }, _) => {
                let mark = self.pool.spec.new_mark(node, address, replaces.clone());
                self.create(mark, host, hardware, deadline).boxed().await
            }
            (_, None) => Err(Error::refused("the node is not in this pool")),
            (Step::Start { hardware, .. }, Some(member)) => {
                self.start(member, hardware, deadline).boxed().await
            }
            (Step::Adopt { .. }, Some(member)) => self.adopt(member, deadline).boxed().await,
            (Step::Join { .. }, Some(member)) => self.join(member, deadline).boxed().await,
            (Step::Update { resize, .. }, Some(member)) => {
                self.update(member, resize.as_ref(), at_once).boxed().await
            }
            (Step::Migrate { host, restarts, .. }, Some(member)) => {
                self.migrate(member, host, *restarts).boxed().await
            }
            (Step::Remove { .. } | Step::Forget { .. } | Step::Abandon { .. }, Some(member)) => {
                self.remove(member, at_once).boxed().await
            }
            (Step::Delete { heir, kept_disks, .. }, Some(member)) => {
                let heir = heir.as_deref().and_then(|it| self.observed.member(it));
                self.delete(member, heir, kept_disks, deadline).boxed().await
            }
        };
        match &result {
            Ok(()) => self.journal.record(node, end, &step.to_string()).await,
            // A server's error may quote a secret, and more people can read an Event.
            Err(_) => {
                self.journal
                    .record_failure(
                        node,
                        &format!("{step}. See the error of the apply for the cause"),
                    )
                    .await
            }
        }
        result.map_err(|failure| {
            let message = format!("This step failed: {step}.\n\n{failure}");
            failure.with_message(message)
        })
    }
}

fn count_repeats(steps: &[Step], repeats: &mut HashMap<String, usize>) -> Result<()> {
    for step in steps {
        let count = repeats.entry(step.to_string()).or_default();
        *count += 1;
        if *count > MOST_REPEATS {
            return Err(Error::refused(format!(
                "Slipway ran this step {MOST_REPEATS} times, and it had no effect: {step}. Check \
                 whether something else reverts it, then apply again."
            )));
        }
    }
    Ok(())
}
