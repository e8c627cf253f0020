use std::collections::BTreeMap;
use std::time::Duration;

use proptest::collection::{btree_map, vec};
use proptest::prelude::*;
use proptest::sample::{select, subsequence};

use super::engine::{self, Configured, Outcome, Rules};
use super::{Intent, Unset, reconcile};
use crate::Sdk;
use crate::schema::{Nesting, validate};
use crate::value::json;
use crate::value::tests::seeded;
use crate::{Attribute, Model, Number, Path, Schema, Set, Shape, Type, Value};

#[derive(Model)]
struct Machine {
    /// An output.
    #[tf(computed)]
    id: Option<String>,
    /// An output that updates change.
    #[tf(computed, volatile)]
    revision: Option<String>,
    /// Fixed at creation.
    #[tf(replace)]
    zone: String,
    /// Has a default.
    #[tf(default = 1, range = 1..=64)]
    cores: Option<u32>,
    /// Has several spellings.
    grace: Option<Duration>,
    /// Of any size.
    weight: Option<Number>,
    /// Has no order.
    tags: Option<Set<String>>,
    /// Never stored.
    #[tf(write_only)]
    password: Option<String>,
    /// Only the configuration knows it.
    #[tf(unrecorded, replace)]
    source: Option<String>,
    /// Blocks with a key.
    #[tf(block, key = "slot")]
    disk: Vec<Disk>,
    /// One block.
    #[tf(block)]
    boot: Option<Port>,
    /// A set of blocks.
    #[tf(block)]
    port: Set<Port>,
    /// Nested attributes.
    routes: Option<BTreeMap<String, Port>>,
}

#[derive(Model)]
struct Disk {
    /// The key.
    slot: String,
    /// Fixed at creation.
    #[tf(replace, default = "raw", one_of = &["raw", "qcow2"])]
    format: Option<String>,
    /// An output.
    #[tf(computed)]
    volume: Option<String>,
}

#[derive(Model)]
struct Port {
    /// Required.
    number: u32,
    /// Has a default.
    #[tf(default = "tcp")]
    protocol: String,
    /// Chosen by either side.
    #[tf(optional, computed)]
    label: Option<String>,
}

fn machine(text: &str) -> Value {
    let parsed = json::decode(text.as_bytes(), &Machine::schema().ty()).unwrap();
    Machine::schema().transform(&parsed, &|attribute, value| match value {
        Value::Null => attribute.absent(),
        value if value == "?".into() => Value::Unknown,
        value => value,
    })
}

fn plan(
    config: &Value,
    prior: Option<&Value>,
    unset: Unset,
    configured: Option<&Configured>,
) -> Outcome {
    engine::plan(
        Machine::schema(),
        config,
        prior,
        Rules { unset, sdk: Sdk::Legacy, configured, is_upstream_state: false, inherits: false },
    )
}

/// Plans `config` on top of `state`, which applying `earlier` left.
fn replan(earlier: &str, state: &str, config: &str) -> Outcome {
    let configured = engine::configured(Machine::schema(), &machine(earlier));
    plan(&machine(config), Some(&machine(state)), Unset::LeaveAlone, Some(&configured))
}

fn replaced(outcome: &Outcome) -> Vec<String> {
    outcome.replace.iter().map(Path::to_string).collect()
}

fn any_config(schema: &'static Schema, unknowns: bool) -> BoxedStrategy<Value> {
    let values: Vec<_> = schema.attributes.iter().map(|a| any_argument(a, unknowns)).collect();
    let names = || schema.attributes.iter().map(|attribute| attribute.name.to_owned());
    values.prop_map(move |values| Value::Map(names().zip(values).collect())).boxed()
}

fn any_argument(attribute: &'static Attribute, unknowns: bool) -> BoxedStrategy<Value> {
    let texts =
        |texts: &[&str]| select(texts.iter().map(|text| Value::from(*text)).collect::<Vec<_>>());
    let given = match (attribute.name, &attribute.shape) {
        _ if attribute.is_output() => return Just(Value::Null).boxed(),
        ("grace", _) => texts(&["60s", "1m", "2m"]).boxed(),
        ("weight", _) => select(&["0.1", "1e40", "10000000000000000000000000000000000000001"][..])
            .prop_map(|text| Value::Number(text.parse().unwrap()))
            .boxed(),
        ("disk", Shape::Nested(_, schema)) => {
            let slots = subsequence(vec!["a", "b", "c"], 0..=3).prop_shuffle();
            let in_slot = |(slot, mut disk): (&str, Value)| {
                *disk.at_mut(&Disk::SLOT.into()).unwrap() = slot.into();
                disk
            };
            (slots, vec(any_config(schema, unknowns), 3))
                .prop_map(move |(slots, disks)| {
                    Value::List(slots.into_iter().zip(disks).map(in_slot).collect())
                })
                .boxed()
        }
        (_, Shape::Leaf(Type::Number)) => (1..3i64).prop_map(Value::from).boxed(),
        (_, Shape::Leaf(Type::String)) => texts(&["raw", "qcow2"]).boxed(),
        (_, Shape::Leaf(_)) => vec(texts(&["x", "y"]), 0..3).prop_map(Value::set).boxed(),
        (_, Shape::Nested(nesting, schema)) => {
            let element = any_config(schema, unknowns);
            match nesting {
                Nesting::Set => vec(element, 0..3).prop_map(Value::set).boxed(),
                Nesting::Map => {
                    btree_map(select(vec!["k".to_owned(), "l".to_owned()]), element, 0..3)
                        .prop_map(Value::Map)
                        .boxed()
                }
                _ => vec(element, 0..2).prop_map(Value::List).boxed(),
            }
        }
    };
    prop_oneof![
        8 => given,
        if attribute.is_required() { 0 } else { 4 } => Just(attribute.absent()),
        u32::from(unknowns) => Just(Value::Unknown),
    ]
    .boxed()
}

/// Plays a resource that fills in its outputs and prints every value in its own way.
fn apply(planned: &Value, config: &Value, unset: Unset) -> Value {
    let schema = Machine::schema();
    let made =
        schema.transform(planned, &|_, v| if v == Value::Unknown { "made".into() } else { v });
    let wanted = Machine::from_object(&reconcile::wanted(schema, &made, config)).unwrap();
    assert_eq!(crate::Field::encode(&wanted.password), *config.get("password"));
    let (state, strays) = reconcile::settle(schema, &wanted.to_object(), planned, unset);
    assert!(strays.is_empty());
    state
}

/// The rules that the CLI holds a plan to.
fn assert_valid(schema: &Schema, config: &Value, prior: &Value, planned: &Value) {
    for attribute in &schema.attributes {
        let [config, prior, planned] = [config, prior, planned].map(|v| v.get(attribute.name));
        match attribute.shape {
            _ if attribute.write_only => assert!(planned.is_null()),
            _ if planned == config
                || (planned == prior && !prior.is_null() && !config.is_null()) => {}
            _ if config.is_null() => assert!(attribute.computed || attribute.default.is_some()),
            Shape::Leaf(_) => panic!("{} is {planned:?}, not {config:?}", attribute.name),
            Shape::Nested(Nesting::Set, _) => {
                assert!(planned.items().len() <= config.items().len())
            }
            Shape::Nested(nesting, inner) => {
                let [config, prior, planned] =
                    [config, prior, planned].map(|v| nesting.elements(v));
                assert_eq!(planned.len(), config.len());
                for ((step, config), (_, planned)) in config.iter().zip(planned) {
                    let prior = prior.iter().find(|(other, _)| other == step);
                    assert_valid(inner, config, prior.map_or(&Value::Null, |(_, v)| v), planned);
                }
            }
        }
    }
}

proptest! {
    #![proptest_config(seeded(400))]

    #[test]
    fn after_any_history_the_next_plan_is_empty(
        history in vec(any_config(Machine::schema(), false), 1..4),
        unset in select(vec![Unset::Default, Unset::LeaveAlone]),
    ) {
        let (mut state, mut configured) = (None, None);
        for config in &history {
            let mut outcome = plan(config, state.as_ref(), unset, configured.as_ref());
            if !outcome.replace.is_empty() {
                outcome = plan(config, None, unset, None);
            }
            if outcome.changed {
                state = Some(apply(&outcome.planned, config, unset));
                configured = Some(engine::configured(Machine::schema(), config));
            }
            let again = plan(config, state.as_ref(), unset, configured.as_ref());
            prop_assert!(!again.changed && again.replace.is_empty());
            prop_assert_eq!(Some(&again.planned), state.as_ref());
            prop_assert!(again.planned.is_wholly_known() && again.planned.get("password").is_null());
        }
    }

    #[test]
    fn every_plan_obeys_the_clis_rules_and_the_declarations(
        before in any_config(Machine::schema(), false),
        config in any_config(Machine::schema(), true),
    ) {
        let created = plan(&before, None, Unset::Default, None).planned;
        assert_valid(Machine::schema(), &before, &Value::Null, &created);
        let prior = apply(&created, &before, Unset::Default);

        let outcome = plan(&config, Some(&prior), Unset::Default, Some(&Configured::new()));
        prop_assert!(!(outcome.relaxed && outcome.changed));
        if !outcome.relaxed {
            assert_valid(Machine::schema(), &config, &prior, &outcome.planned);
        }
        prop_assert_eq!(outcome.planned.get("id"), prior.get("id"));
        prop_assert_eq!(*outcome.planned.get("revision") == Value::Unknown, outcome.changed);
        let zone_differs = config.get("zone") != prior.get("zone");
        prop_assert_eq!(replaced(&outcome).contains(&"zone".into()), zone_differs);
        if outcome.planned.get("weight") != prior.get("weight") {
            prop_assert!(outcome.changed);
        }
        prop_assert_eq!(outcome.planned.get("weight"), config.get("weight"));
        prop_assert_eq!(validate::configuration(Machine::schema(), &config), []);
    }
}

#[test]
fn another_spelling_is_no_change() {
    let state = r#"{"zone": "a", "grace": "60s"}"#;
    let outcome = replan(state, state, r#"{"zone": "a", "grace": "1m"}"#);
    assert!(!outcome.changed && !outcome.relaxed);
}

#[test]
fn what_was_never_configured_is_left_alone() {
    let state =
        r#"{"zone": "a", "cores": 8, "disk": [{"slot": "a", "format": "qcow2"}, {"slot": "b"}]}"#;
    let earlier = r#"{"zone": "a", "disk": [{"slot": "a"}]}"#;
    assert!(!replan(earlier, state, earlier).changed);

    let outcome =
        replan(earlier, state, r#"{"zone": "a", "grace": "1m", "disk": [{"slot": "a"}]}"#);
    assert!(outcome.changed && outcome.relaxed);
    for name in ["cores", "disk"] {
        assert_eq!(outcome.planned.get(name), machine(state).get(name));
    }
}

#[test]
fn what_the_user_removes_is_reset() {
    let earlier = r#"{"zone": "a", "cores": 8, "grace": "1m", "disk": [{"slot": "a"}]}"#;
    let outcome = replan(earlier, earlier, r#"{"zone": "a"}"#);
    assert_eq!(outcome.planned, machine(r#"{"zone": "a", "cores": 1, "revision": "?"}"#));
}

#[test]
fn a_keyed_block_keeps_its_outputs_when_an_earlier_one_goes() {
    let earlier = r#"{"zone": "a", "disk": [{"slot": "a"}, {"slot": "b", "format": "qcow2"}]}"#;
    let state = r#"{"zone": "a", "disk": [
        {"slot": "a", "format": "raw", "volume": "0"}, {"slot": "b", "format": "qcow2", "volume": "1"}]}"#;
    let outcome =
        replan(earlier, state, r#"{"zone": "a", "disk": [{"slot": "b", "format": "qcow2"}]}"#);
    assert_eq!(outcome.planned.get("disk").items(), &machine(state).get("disk").items()[1..]);
    assert!(outcome.replace.is_empty());

    // The CLI drops a replacement whose path holds equal values, as `disk[0].format` would here.
    let outcome =
        replan(earlier, state, r#"{"zone": "a", "disk": [{"slot": "b", "format": "raw"}]}"#);
    assert_eq!(replaced(&outcome), ["disk"]);
}

#[test]
fn an_input_that_import_cannot_know_changes_nothing() {
    let (bare, with_source) = (r#"{"zone": "a"}"#, r#"{"zone": "a", "source": "template"}"#);
    assert!(!plan(&machine(with_source), Some(&machine(bare)), Unset::LeaveAlone, None).changed);
    assert_eq!(replaced(&replan(bare, bare, with_source)), ["source"]);
    assert!(replan(with_source, with_source, bare).replace.is_empty());
}

#[test]
fn a_copy_inherits_what_is_unset() {
    let rules = Rules {
        unset: Unset::LeaveAlone,
        sdk: Sdk::Legacy,
        configured: None,
        is_upstream_state: false,
        inherits: true,
    };
    let planned =
        engine::plan(Machine::schema(), &machine(r#"{"zone": "a"}"#), None, rules).planned;
    assert_eq!((planned.get("cores"), planned.get("source")), (&Value::Unknown, &Value::Null));
}

#[test]
fn a_result_that_strays_from_the_plan_is_named_with_both_values() {
    let planned = machine(r#"{"id": "?", "zone": "a", "disk": [{"slot": "a", "format": "raw"}]}"#);
    let result = machine(r#"{"id": "1", "zone": "a", "disk": [{"slot": "a", "format": "qcow2"}]}"#);
    let (state, strays) = reconcile::settle(Machine::schema(), &result, &planned, Unset::Default);
    let told = strays.iter().map(|it| format!("{}: {} {}", it.path, it.promised, it.actual));
    assert_eq!(Vec::from_iter(told), [r#"disk[0].format: "raw" "qcow2""#]);
    assert_eq!(state, result);
}

#[test]
fn a_secret_that_strays_from_the_plan_is_not_shown() {
    #[derive(Model)]
    struct Login {
        /// A secret.
        #[tf(sensitive)]
        token: String,
    }
    let login = |token: &str| Login { token: token.into() }.to_object();
    let (_, strays) = reconcile::settle(Login::schema(), &login("b"), &login("a"), Unset::Default);
    assert_eq!([&strays[0].promised, &strays[0].actual], ["(sensitive value)"; 2]);
}

#[test]
fn validation_finds_every_fault_and_points_at_it() {
    let config = machine(
        r#"{"cores": 65, "grace": "soon", "boot": [{"number": 1.5}],
            "disk": [{"slot": "a", "format": "vmdk"}, {"slot": "a", "format": "?"}]}"#,
    );
    let found = validate::configuration(Machine::schema(), &config);
    let paths: Vec<_> = found.iter().map(|error| error.path.to_string()).collect();
    assert_eq!(
        paths,
        ["zone", "cores", "grace", "disk[1].slot", "disk[0].format", "boot[0].number"]
    );
    assert_eq!(found[1].detail, "It must be from 1 to 64, not 65.");
    assert_eq!(found[4].detail, "\"vmdk\" is not one of `raw` or `qcow2`.");
}

#[test]
fn an_intent_changes_what_is_planned() {
    let state = r#"{"zone": "a", "cores": 1, "boot": [{"number": 1, "protocol": "tcp", "label": "x"}],
        "disk": [{"slot": "s", "format": "raw"}]}"#;
    let config = machine(r#"{"zone": "b", "boot": [{"number": 1, "label": ""}]}"#);
    let interpreted = |prior: Option<Value>| {
        let mut intent = Intent {
            configured: None,
            inherits: false,
            config: config.clone(),
            prior: prior.as_ref().map(|prior| Machine::from_object(prior).unwrap()),
            prior_object: prior.clone().unwrap_or_default(),
        };
        intent.keep(Machine::ZONE);
        intent.leave_to_provider("disk");
        intent.take_blank_as_unset();
        plan(&intent.config, prior.as_ref(), Unset::Default, None)
    };
    assert!(plan(&config, Some(&machine(state)), Unset::Default, None).changed);
    assert!(!interpreted(Some(machine(state))).changed);
    let new = interpreted(None).planned;
    assert_eq!((new.get("zone"), new.get("disk")), (&"b".into(), &Value::Unknown));
}
