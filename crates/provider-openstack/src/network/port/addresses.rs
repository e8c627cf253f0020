//! The `fixed_ip` blocks, and the addresses that a port has.

use slipway_api::Result;
use slipway_openstack::{Collection, Object};
use slipway_plugin::{Context, Diagnostic, Intent, Model, Partial};

use super::Port;
use crate::fields::{Address, Wire, is_filled, mirror};
use crate::history::records_as_written;
use crate::managed::Placed;
use crate::operation::Op;

#[derive(Model, Clone, Default, PartialEq)]
pub(crate) struct FixedIp {
    /// The ID of the subnet to take the address from. Without it, Neutron uses the subnet that
    /// contains `ip_address`.
    #[tf(default = "")]
    subnet_id: String,
    /// The IP address. Without it, Neutron chooses a free address in the subnet.
    #[tf(default = "")]
    ip_address: Address,
}

mirror!(FixedIp: subnet_id, ip_address);

impl FixedIp {
    /// An empty block stands for no address.
    pub fn filled(blocks: &[Self]) -> Vec<Self> {
        blocks.iter().filter(|it| **it != Self::default()).cloned().collect()
    }

    fn of(port: &Object) -> Vec<Self> {
        Wire::from_json(&port["fixed_ips"])
    }

    /// The address of `pool` that each filled block stands for. The exact ones choose first.
    fn assign(blocks: &[Self], mut pool: Vec<Self>) -> Vec<Option<Self>> {
        let blocks = Self::filled(blocks);
        let mut found = vec![None; blocks.len()];
        let mut order: Vec<_> = blocks.iter().enumerate().collect();
        order.sort_by_key(|(_, block)| block.ip_address.0.is_empty());
        for (index, block) in order {
            let fits = |it: &Self| {
                ["", &it.subnet_id].contains(&&*block.subnet_id)
                    && ["", &it.ip_address.0].contains(&&*block.ip_address.0)
            };
            found[index] = pool.iter().position(fits).map(|at| pool.remove(at));
        }
        found
    }

    /// Whether the blocks ask for all of `pool`, and no more.
    fn describe(blocks: &[Self], pool: Vec<Self>) -> bool {
        let (count, held) = (pool.len(), Self::assign(blocks, pool));
        held.len() == count && held.iter().all(Option::is_some)
    }
}

impl Port {
    /// A block without an address keeps the one that it has.
    pub(super) fn wanted_addresses(&self, actual: &Object) -> Vec<FixedIp> {
        let held = FixedIp::assign(&self.fixed_ip, FixedIp::of(actual));
        let blocks = held.into_iter().zip(FixedIp::filled(&self.fixed_ip));
        blocks.map(|(held, new)| held.unwrap_or(new)).collect()
    }

    /// Others pick an address by its place, so those that the state knows keep their order.
    pub(super) fn absorb_addresses(&mut self, actual: &Object) {
        let (mut all, known) = (FixedIp::of(actual), self.all_fixed_ips.take().unwrap_or_default());
        all.sort_by_key(|it| {
            known.iter().position(|known| *known == it.ip_address.0).unwrap_or(usize::MAX)
        });
        self.all_fixed_ips = Some(all.iter().map(|it| it.ip_address.0.clone()).collect());
        self.no_fixed_ip &= all.is_empty();
        if FixedIp::assign(&self.fixed_ip, all.clone()).contains(&None) {
            self.fixed_ip = all;
        }
    }
}

pub fn check(config: &Partial<'_, Port>, cx: &Context) {
    if config
        .get(Port::FIXED_IP)
        .is_some_and(|it| !it.is_empty() && FixedIp::filled(&it).is_empty())
    {
        let detail = "All of the port's `fixed_ip` blocks are empty. Set `subnet_id` or \
                      `ip_address` in a block, or remove the blocks to let Neutron choose an \
                      address.";
        cx.report(Diagnostic::warning("The port gets no address", detail).at(Port::FIXED_IP));
    }
}

/// Blocks that ask for what the port has are only recorded, so its addresses stay known.
pub async fn reinterpret(
    intent: &mut Intent<Port>,
    prior: &Port,
    op: Option<&Op<'_>>,
    cx: &Context,
) -> Result<()> {
    let config = intent.config();
    let Some(written) = config.get(Port::FIXED_IP) else { return Ok(()) };
    let wants_none = is_filled(&config, Port::NO_FIXED_IP);
    let is_left_alone = written.is_empty() && config.get(Port::NO_FIXED_IP) == Some(false);
    let is_met = || FixedIp::describe(&written, prior.fixed_ip.clone()) && !wants_none;
    if !records_as_written(cx) && (is_left_alone || is_met()) {
        intent.keep(Port::FIXED_IP);
    } else if is_left_alone {
        intent.keep(Port::ALL_FIXED_IPS);
    } else if let Some(op) = op.filter(|_| written != prior.fixed_ip && !written.is_empty())
        && FixedIp::describe(&written, FixedIp::of(&op.get(Collection::PORTS, prior.id()).await?))
    {
        intent.keep(Port::ALL_FIXED_IPS);
    }
    Ok(())
}
