use proptest::collection::{btree_map, vec};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::{Number, Type, Value, json, msgpack};

pub fn seeded(cases: u32) -> ProptestConfig {
    let rng_seed = RngSeed::Fixed(6);
    ProptestConfig { cases, rng_seed, failure_persistence: None, ..ProptestConfig::default() }
}

fn number(text: &str) -> Value {
    Value::Number(text.parse().unwrap())
}

fn any_type() -> impl Strategy<Value = Type> {
    let leaf = prop::sample::select(vec![Type::Bool, Type::Number, Type::String, Type::Dynamic]);
    leaf.prop_recursive(4, 24, 3, |inner| {
        prop_oneof![
            inner.clone().prop_map(|ty| Type::List(ty.into())),
            inner.clone().prop_map(|ty| Type::Set(ty.into())),
            inner.clone().prop_map(|ty| Type::Map(ty.into())),
            vec(inner.clone(), 0..3).prop_map(Type::Tuple),
            btree_map("[a-c]", inner, 0..3).prop_map(Type::Object),
        ]
    })
}

fn any_number() -> impl Strategy<Value = Number> {
    let digits = (any::<i128>(), any::<u128>(), -60..60);
    prop_oneof![
        any::<i64>().prop_map(Number::from),
        any::<u64>().prop_map(Number::from),
        any::<f64>().prop_filter_map("finite", Number::from_exact_float),
        digits.prop_map(|(whole, part, power)| format!("{whole}.{part}e{power}").parse().unwrap()),
    ]
}

fn value_of(ty: &Type, unknowns: bool) -> BoxedStrategy<Value> {
    let of = |ty| value_of(ty, unknowns);
    let text = || vec(any::<char>(), 0..4).prop_map(String::from_iter);
    let known = match ty {
        Type::Bool => any::<bool>().prop_map(Value::Bool).boxed(),
        Type::Number => any_number().prop_map(Value::Number).boxed(),
        Type::String => text().prop_map(Value::String).boxed(),
        Type::List(element) => vec(of(element), 0..3).prop_map(Value::List).boxed(),
        Type::Set(element) => vec(of(element), 0..3).prop_map(Value::set).boxed(),
        Type::Map(element) => btree_map(text(), of(element), 0..3).prop_map(Value::Map).boxed(),
        Type::Tuple(types) => {
            types.iter().map(of).collect::<Vec<_>>().prop_map(Value::List).boxed()
        }
        Type::Object(types) => {
            let names: Vec<_> = types.keys().cloned().collect();
            (types.values().map(of).collect::<Vec<_>>())
                .prop_map(move |values| Value::Map(names.iter().cloned().zip(values).collect()))
                .boxed()
        }
        Type::Dynamic => {
            let chosen = Type::Tuple(vec![Type::Number, Type::Set(Type::String.into())]);
            let inner = value_of(&chosen, unknowns);
            inner.prop_map(move |inner| Value::Dynamic(chosen.clone(), inner.into())).boxed()
        }
    };
    let absent = if unknowns { Value::Unknown } else { Value::Null };
    prop_oneof![8 => known, 1 => Just(Value::Null), 1 => Just(absent)].boxed()
}

fn typed_value(unknowns: bool) -> impl Strategy<Value = (Type, Value)> {
    any_type().prop_flat_map(move |ty| (Just(ty.clone()), value_of(&ty, unknowns)))
}

/// Writes a value as the CLI writes it into a state file.
fn as_state(value: &Value) -> String {
    let quoted = |text: &str| serde_json::to_string(text).unwrap();
    match value {
        Value::Null | Value::Unknown => "null".into(),
        Value::Bool(flag) => flag.to_string(),
        Value::Number(number) => number.to_string(),
        Value::String(text) => quoted(text),
        Value::List(items) | Value::Set(items) => {
            format!("[{}]", items.iter().map(as_state).collect::<Vec<_>>().join(", "))
        }
        Value::Map(entries) => {
            let entries = entries.iter().map(|(k, v)| format!("{}: {}", quoted(k), as_state(v)));
            format!("{{{}}}", entries.collect::<Vec<_>>().join(", "))
        }
        Value::Dynamic(ty, inner) => {
            format!(r#"{{"value": {}, "type": {}}}"#, as_state(inner), ty.to_json())
        }
    }
}

proptest! {
    #![proptest_config(seeded(500))]

    #[test]
    fn any_value_survives_the_wire((ty, value) in typed_value(true)) {
        prop_assert_eq!(msgpack::decode(&msgpack::encode(&value), &ty).unwrap(), value);
    }

    #[test]
    fn any_known_value_survives_the_state_file((ty, value) in typed_value(false)) {
        prop_assert_eq!(json::decode(as_state(&value).as_bytes(), &ty).unwrap(), value);
    }

    #[test]
    fn a_cut_off_message_is_an_error((ty, value) in typed_value(true), cut in any::<prop::sample::Index>()) {
        let bytes = msgpack::encode(&value);
        prop_assert!(msgpack::decode(&bytes[..cut.index(bytes.len())], &ty).is_err());
    }

    #[test]
    fn whatever_noise_decodes_is_a_sound_value(ty in any_type(), noise in vec(any::<u8>(), 0..24)) {
        for value in [msgpack::decode(&noise, &ty), json::decode(&noise, &ty)].into_iter().flatten() {
            prop_assert_eq!(msgpack::decode(&msgpack::encode(&value), &ty).unwrap(), value);
        }
    }

    #[test]
    fn a_set_ignores_order_and_repeats(items in vec(value_of(&Type::Number, false), 0..6)) {
        let backwards_twice = items.iter().rev().chain(&items).cloned();
        prop_assert_eq!(Value::set(backwards_twice), Value::set(items.clone()));
    }
}

#[test]
fn numbers_take_the_form_that_loses_nothing() {
    assert_eq!(msgpack::encode(&number("4096")), [0xcd, 0x10, 0x00]);
    assert_eq!(msgpack::encode(&number("1.5")), [0xcb, 0x3f, 0xf8, 0, 0, 0, 0, 0, 0]);
    assert_eq!(msgpack::encode(&number("0.1")), b"\xa30.1");
    assert_eq!(msgpack::encode(&number("18446744073709551617")), b"\xb418446744073709551617");
}

#[test]
fn a_float_equals_its_stored_form_but_no_neighbour() {
    let float = Value::Number(Number::from_exact_float(0.1).unwrap());
    assert_eq!(float, number("0.1"));
    assert_ne!(float, number("0.10000000000000000001"));
    assert_ne!(number("9007199254740993"), number("9007199254740992"));
}

#[test]
fn a_refined_unknown_is_unknown() {
    let not_null = [0xc7, 3, 12, 0x81, 1, 0xc2];
    assert_eq!(msgpack::decode(&not_null, &Type::String).unwrap(), Value::Unknown);
}

#[test]
fn unknown_elements_of_a_set_are_never_merged() {
    assert_eq!(Value::set([Value::Unknown, Value::Unknown]).items().len(), 2);
}

#[test]
fn stored_state_may_have_more_or_fewer_attributes() {
    let ty = Type::Object([("kept".into(), Type::Bool), ("new".into(), Type::String)].into());
    let state = json::decode(br#"{"kept": true, "dropped": [1]}"#, &ty).unwrap();
    assert_eq!(
        state,
        Value::Map([("kept".into(), true.into()), ("new".into(), Value::Null)].into())
    );
}

#[test]
fn a_wrong_type_names_the_place_and_not_the_value() {
    let ty = Type::Object([("keys".into(), Type::List(Type::Number.into()))].into());
    let error = json::decode(br#"{"keys": [1, "hunter2"]}"#, &ty).unwrap_err();
    assert_eq!(error.to_string(), "Invalid value at keys[1]: Expected a value of type Number.");
}

#[test]
fn absurd_sizes_are_refused() {
    assert!(json::decode(b"1e999999999", &Type::Number).is_err());
    assert!(msgpack::decode(&[0x91; 100_000], &Type::Dynamic).is_err());
    let deep = r#"{"type":"dynamic","value":"#.repeat(200) + "null" + &"}".repeat(200);
    assert!(
        json::decode(deep.as_bytes(), &Type::Dynamic).unwrap_err().detail.contains("128 levels")
    );
}
