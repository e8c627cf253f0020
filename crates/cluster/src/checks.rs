//! What must hold of a cluster's objects before the next node is disturbed.

use std::collections::HashMap;

use serde_json::Value;
use slipway_kubernetes::{ObjectQuery, describe_object};

use crate::ClusterApi;

pub const STORAGE_SYSTEMS: &[&str] = &["longhorn", "rook"];
const LONGEST_EXPRESSION: usize = 4096;
/// The parser goes as deep as the text does, and only then says that it was too deep.
const MOST_BRACKETS: usize = 200;
const PARSER_STACK: usize = 128 << 20;
/// What a task's own stack can evaluate.
const DEEPEST_EXPRESSION: u16 = 16;
const VARIABLE: &str = "object";

#[derive(Debug, Clone)]
pub struct HealthCheck {
    pub name: String,
    pub query: ObjectQuery,
    /// CEL that must be true of each `object`.
    pub expression: String,
    /// Whether it passes where there are no such objects. A user's may hold a typing mistake.
    pub is_optional: bool,
    /// A JSON pointer to when each object's health was found, for one that is found only now and then.
    pub reported_at: Option<&'static str>,
}

/// The checks of one apply. A report counts only if it was made after the last node was disturbed.
#[derive(Default)]
pub(crate) struct Gate {
    /// `None` until a node has been. Then, by check, the times that were first seen afterwards.
    stale_reports: Option<HashMap<String, Vec<Value>>>,
}

impl Gate {
    pub fn distrust_reports(&mut self) {
        self.stale_reports = Some(HashMap::new());
    }

    /// Why the first check that does not pass does not.
    pub async fn failure(
        &mut self,
        checks: &[HealthCheck],
        api: &dyn ClusterApi,
    ) -> Option<String> {
        for check in checks {
            let fault = match api.objects(&check.query).await {
                Ok(objects) => {
                    self.staleness(check, objects.as_deref()).or_else(|| check.fault_in(objects))
                }
                Err(silence) => Some(silence.message),
            };
            if let Some(fault) = fault {
                return Some(format!("the health check {:?} does not pass: {fault}", check.name));
            }
        }
        None
    }

    fn staleness(&mut self, check: &HealthCheck, objects: Option<&[Value]>) -> Option<String> {
        let (pointer, objects) = (check.reported_at?, objects?);
        let times = || objects.iter().filter_map(|it| it.pointer(pointer));
        let stale = self.stale_reports.as_mut()?.entry(check.name.clone());
        let stale = stale.or_insert_with(|| times().cloned().collect());
        times().any(|it| stale.contains(it)).then(|| {
            "its last status report may be older than the last node's restart or removal, so \
             Slipway waits for a new one"
                .into()
        })
    }
}

impl HealthCheck {
    /// That of one of the [`STORAGE_SYSTEMS`].
    pub fn of_storage_system(name: &str) -> Option<Self> {
        let (api_version, kind, expression) = match name {
            // A detached volume's robustness is `unknown`.
            "longhorn" => (
                "longhorn.io/v1beta2",
                "Volume",
                "!(object.status.robustness in ['degraded', 'faulted'])",
            ),
            "rook" => {
                ("ceph.rook.io/v1", "CephCluster", "object.status.ceph.health == 'HEALTH_OK'")
            }
            _ => return None,
        };
        let reported_at = (name == "rook").then_some("/status/ceph/lastChecked");
        let query = ObjectQuery {
            api_version: api_version.into(),
            kind: kind.into(),
            ..ObjectQuery::default()
        };
        Some(Self {
            name: name.into(),
            query,
            expression: expression.into(),
            is_optional: true,
            reported_at,
        })
    }

    pub fn compile(expression: &str) -> Result<cel::Program, String> {
        if expression.len() > LONGEST_EXPRESSION {
            return Err(format!("An expression may have at most {LONGEST_EXPRESSION} bytes."));
        }
        let program = parse(expression)?;
        if !program.references().has_variable(VARIABLE) {
            return Err(format!(
                "The expression must use the variable `{VARIABLE}`, which holds the Kubernetes \
                 object to check."
            ));
        }
        Ok(program)
    }

    fn fault_in(&self, objects: Option<Vec<Value>>) -> Option<String> {
        let ObjectQuery { api_version, kind, .. } = &self.query;
        let objects = match objects {
            Some(objects) if !objects.is_empty() => objects,
            _ if self.is_optional => return None,
            Some(_) => return Some(format!("no {kind} matches")),
            None => return Some(format!("the cluster has no kind {kind} in {api_version}")),
        };
        let program = match Self::compile(&self.expression) {
            Ok(program) => program,
            Err(cause) => return Some(cause),
        };
        let mut names = cel::Context::default();
        objects.into_iter().find_map(|mut object| {
            names.add_variable_from_value(VARIABLE, to_cel(&object));
            let verdict = match program.execute(&names) {
                Ok(cel::Value::Bool(true)) => return None,
                Ok(cel::Value::Bool(false)) => "is false".into(),
                Ok(_) => "is neither true nor false".into(),
                Err(cel::ExecutionError::NoSuchKey(key)) => format!("finds no field {key}"),
                // Other errors quote values, and the object may be a Secret.
                Err(_) => "cannot be evaluated".into(),
            };
            // The items of a list need not say what they are.
            object["kind"] = kind.as_str().into();
            Some(format!(
                "for {}, `{}` {verdict}",
                describe_object(&object),
                self.expression.trim()
            ))
        })
    }
}

fn parse(expression: &str) -> Result<cel::Program, String> {
    if expression.matches(['(', '[', '{', '?']).count() > MOST_BRACKETS {
        return Err(format!(
            "An expression may have at most {MOST_BRACKETS} of `(`, `[`, `{{` and `?`."
        ));
    }
    let text = expression.to_owned();
    let parse = move || {
        let parser = cel::parser::Parser::new().max_recursion_depth(DEEPEST_EXPRESSION);
        parser
            .parse(&text)
            .and_then(|_| cel::Program::compile(&text))
            .map_err(|cause| cause.to_string())
    };
    let parsing = std::thread::Builder::new().stack_size(PARSER_STACK).spawn(parse);
    parsing
        .map_err(|cause| cause.to_string())?
        .join()
        .map_err(|_| "The expression is not valid CEL.")?
}

/// Whole numbers become `int`, as they do in Kubernetes's own CEL.
fn to_cel(value: &Value) -> cel::Value {
    match value {
        Value::Null => cel::Value::Null,
        Value::Bool(flag) => (*flag).into(),
        Value::Number(number) => match number.as_i64() {
            Some(whole) => whole.into(),
            None => number.as_f64().unwrap_or_default().into(),
        },
        Value::String(text) => text.as_str().into(),
        Value::Array(items) => Vec::from_iter(items.iter().map(to_cel)).into(),
        Value::Object(fields) => {
            let fields = fields.iter().map(|(name, it)| (name.clone(), to_cel(it)));
            fields.collect::<HashMap<_, _>>().into()
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn with_status(status: Value) -> Option<Vec<Value>> {
        Some(vec![
            json!({ "metadata": { "name": "a" }, "spec": { "replicas": 3 }, "status": status }),
        ])
    }

    fn users(expression: &str) -> HealthCheck {
        let rook = HealthCheck::of_storage_system("rook").unwrap();
        HealthCheck { expression: expression.into(), is_optional: false, ..rook }
    }

    #[test]
    fn a_storage_system_blocks_only_where_it_is_installed_and_unwell() {
        let [longhorn, rook] =
            ["longhorn", "rook"].map(|it| HealthCheck::of_storage_system(it).unwrap());
        for check in [&longhorn, &rook] {
            assert_eq!((check.fault_in(None), check.fault_in(Some(Vec::new()))), (None, None));
            assert!(check.fault_in(with_status(json!({}))).unwrap().contains("finds no field"));
        }
        for (robustness, blocks) in
            [("healthy", false), ("unknown", false), ("degraded", true), ("faulted", true)]
        {
            let fault = longhorn.fault_in(with_status(json!({ "robustness": robustness })));
            assert_eq!(fault.is_some(), blocks, "{robustness}");
        }
        for (health, blocks) in [("HEALTH_OK", false), ("HEALTH_WARN", true), ("HEALTH_ERR", true)]
        {
            let fault = rook.fault_in(with_status(json!({ "ceph": { "health": health } })));
            assert_eq!(fault.is_some(), blocks, "{health}");
        }
    }

    #[test]
    fn a_users_check_fails_closed_and_quotes_no_value() {
        let objects = || {
            with_status(json!({ "ready": 2, "token": "S3cret", "conditions": [{ "type": "Up" }] }))
        };
        for passing in [
            "object.status.ready + 1 == object.spec.replicas",
            "object.status.conditions.exists(c, c.type == 'Up')",
        ] {
            assert_eq!(users(passing).fault_in(objects()), None, "{passing}");
        }
        for failing in
            ["object.status.ready == 3", "object.status.token", "object.status.token + 1 == 2"]
        {
            let fault = users(failing).fault_in(objects()).unwrap();
            assert!(fault.contains("CephCluster a") && !fault.contains("S3cret"), "{fault}");
        }
        assert!(
            users("has(object.spec)")
                .fault_in(Some(Vec::new()))
                .unwrap()
                .contains("no CephCluster matches")
        );
        assert!(users("has(object.spec)").fault_in(None).unwrap().contains("has no kind"));
    }

    #[test]
    fn rook_must_report_again_after_a_node_was_disturbed() {
        let (rook, mut gate) = (HealthCheck::of_storage_system("rook").unwrap(), Gate::default());
        let is_stale = |gate: &mut Gate, time| {
            gate.staleness(
                &rook,
                with_status(json!({ "ceph": { "lastChecked": time } })).as_deref(),
            )
            .is_some()
        };
        assert!(!is_stale(&mut gate, "1"));
        gate.distrust_reports();
        assert_eq!(
            ["2", "2", "3", "3"].map(|time| is_stale(&mut gate, time)),
            [true, true, false, false]
        );
    }

    #[test]
    fn an_expression_may_be_nested_sixteen_deep() {
        for (before, after) in [
            ("(", ")"),
            ("[", "]"),
            ("size(", ")"),
            ("", ".a"),
            ("", "[0]"),
            ("", "+1"),
            ("true?1:", ""),
        ] {
            let nested = |depth| format!("{}object{}", before.repeat(depth), after.repeat(depth));
            let mut names = cel::Context::default();
            names.add_variable_from_value(VARIABLE, 1);
            let (deep, too_deep) = (nested(16), nested(MOST_BRACKETS));
            drop(HealthCheck::compile(&deep).expect(&deep).execute(&names));
            let refusal = HealthCheck::compile(&too_deep).expect_err(before);
            assert!(refusal.contains("Recursion limit"), "{before}{after}: {refusal}");
        }
    }

    #[test]
    fn a_bad_expression_is_refused() {
        let nested = format!("{}object{}", "(".repeat(2000), ")".repeat(2000));
        let long = format!("object{}", ".a".repeat(2000));
        for bad in
            ["", &long, "object.", "true", "self.ready", &nested, &"object.a || ".repeat(400)]
        {
            assert!(HealthCheck::compile(bad).is_err(), "{bad}");
        }
    }
}
