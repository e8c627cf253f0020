use slipway_plugin::Value;
use slipway_plugin::protocol::{self, Nesting, path_step::Selector};

use crate::report::describe;
use crate::schema::{Block, Member, MemberShape};
use crate::values::{Checked, entries};

/// A plan holds what the user wrote, or what was there before. Only a computed attribute that the
/// user left unset is the provider's to choose.
pub fn follows_configuration(
    block: &Block,
    [prior, config, planned]: [&Value; 3],
    at: &str,
) -> Checked<()> {
    if planned.is_null() != config.is_null() {
        return Err(format!("{at}: the plan and the configuration differ on whether it exists"));
    }
    block.0.iter().filter(|_| !planned.is_null()).try_for_each(|member| {
        let values = [prior, config, planned].map(|object| object.get(&member.name));
        member_follows(member, values, &format!("{at}.{}", member.name))
    })
}

fn member_follows(member: &Member, [prior, config, planned]: [&Value; 3], at: &str) -> Checked<()> {
    let keeps_prior = !member.is_block && planned == prior && !prior.is_null() && !config.is_null();
    let is_chosen = member.is_computed && config.is_null();
    if planned == config || keeps_prior || is_chosen || member.is_write_only {
        return Ok(());
    }
    let differs = || Err(format!("{at}: the planned value is not the configured one"));
    let MemberShape::Nested(nesting, inner) = &member.shape else { return differs() };
    if [config, planned].iter().any(|value| matches!(value, Value::Null | Value::Unknown)) {
        return differs();
    }
    let (written, kept) = (config.items(), planned.items());
    match nesting {
        Nesting::List if written.len() == kept.len() => (0..kept.len()).try_for_each(|index| {
            let prior = prior.items().get(index).unwrap_or(&Value::Null);
            follows_configuration(
                inner,
                [prior, &written[index], &kept[index]],
                &format!("{at}[{index}]"),
            )
        }),
        // The elements of two sets cannot be paired.
        Nesting::Set if member.is_block && !kept.contains(&Value::Unknown) => Ok(()),
        Nesting::Set if written.len() == kept.len() || !config.is_wholly_known() => Ok(()),
        Nesting::Map if entries(config).map(|it| it.0).eq(entries(planned).map(|it| it.0)) => {
            entries(planned).try_for_each(|(key, planned)| {
                let values = [prior.get(key), config.get(key), planned];
                follows_configuration(inner, values, &format!("{at}[{key:?}]"))
            })
        }
        Nesting::Single => follows_configuration(inner, [prior, config, planned], at),
        _ => Err(format!("{at}: the plan has other elements than the configuration")),
    }
}

pub fn hides_write_only(block: &Block, answer: &Value) -> Checked<()> {
    let hide = |member: &Member, value| if member.is_write_only { Value::Null } else { value };
    if block.rewrite(answer, &hide) == *answer {
        return Ok(());
    }
    Err("a write-only attribute has a value".into())
}

/// Whether a path that is said to force a replacement leads to a change.
pub fn really_changes(path: &protocol::Path, prior: &Value, planned: &Value) -> Checked<bool> {
    let follow = |object| {
        path.steps.iter().try_fold(object, |value: &Value, step| {
            match (value, step.selector.as_ref()?) {
                (Value::Unknown, _) => Some(value),
                (Value::Map(map), Selector::Attribute(name) | Selector::Key(name)) => map.get(name),
                (Value::List(items), Selector::Index(index)) => items.get(*index as usize),
                _ => None,
            }
        })
    };
    match (follow(prior), follow(planned)) {
        (None, None) => Err(format!("{} forces a replacement, and does not exist", describe(path))),
        (prior, planned) => Ok(prior.unwrap_or(&Value::Null) != planned.unwrap_or(&Value::Null)),
    }
}
