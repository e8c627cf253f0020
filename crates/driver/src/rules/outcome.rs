use slipway_plugin::Value;

use crate::values::Checked;

/// Whatever a plan knew stays as it was, in the plan that the apply makes and in the result.
pub fn keeps_promise(planned: &Value, actual: &Value, at: &str) -> Checked<()> {
    match (planned, actual) {
        (Value::Unknown, _) => Ok(()),
        (Value::List(planned), Value::List(actual)) if planned.len() == actual.len() => {
            (planned.iter().zip(actual).enumerate())
                .try_for_each(|(index, (a, b))| keeps_promise(a, b, &format!("{at}[{index}]")))
        }
        (Value::Map(planned), Value::Map(actual)) if planned.keys().eq(actual.keys()) => (planned
            .iter())
        .try_for_each(|(key, a)| keeps_promise(a, &actual[key], &format!("{at}.{key}"))),
        (Value::Set(planned), Value::Set(actual)) if sets_correlate(planned, actual) => Ok(()),
        (Value::Dynamic(_, planned), Value::Dynamic(_, actual)) => {
            keeps_promise(planned, actual, at)
        }
        _ if planned == actual => Ok(()),
        _ => Err(format!("{at}: it is not what was planned")),
    }
}

/// Elements with an unknown part may turn out equal, so a set may shrink.
fn sets_correlate(planned: &[Value], actual: &[Value]) -> bool {
    let fits = |planned, actual| keeps_promise(planned, actual, "").is_ok();
    actual.len() <= planned.len()
        && planned.iter().all(|a| actual.iter().any(|b| fits(a, b)))
        && actual.iter().all(|b| planned.iter().any(|a| fits(a, b)))
}
