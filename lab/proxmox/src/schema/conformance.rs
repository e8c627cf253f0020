//! Compares the tables with the API schemas that Proxmox publishes.

use std::collections::BTreeMap;
use std::path::Path;

use serde_json::{Value, json};

use super::tables::Field;
use super::{Schema, Table, family, formats, regex};
use crate::Version;

/// The extract of the schemas that this test is given leaves these out.
const FROM_THE_SOURCE: [&str; 6] = [
    "GET /access/users",
    "GET /cluster/ha/groups",
    "GET /cluster/mapping/pci",
    "GET /nodes/{node}/capabilities/qemu/cpu",
    "GET /nodes/{node}/query-url-metadata",
    "GET /storage/{storage}",
];

#[test]
#[ignore = "needs CONFORMANCE_DIR"]
fn tables_agree_with_the_published_schemas() {
    let folder = std::env::var_os("CONFORMANCE_DIR").expect("this test needs CONFORMANCE_DIR");
    for version in [Version::V8, Version::V9] {
        let file =
            Path::new(&folder).join(format!("data/proxmox/pve-api-{}.json", version.release()));
        let published: Value = serde_json::from_slice(&std::fs::read(file).unwrap()).unwrap();
        let schema = Schema::of(version);
        for (name, method, path) in schema.routes() {
            let theirs = &published["paths"][&path][method];
            if theirs.is_null() && FROM_THE_SOURCE.contains(&name) {
                continue;
            }
            let at = format!("{version:?} {name}");
            assert!(theirs.is_object(), "{at} is not published");
            let table = &schema.tables[name];
            compare(schema, table, &theirs["parameters"]["properties"], &at);

            // Handlers make the checks that combine several paths.
            let check =
                theirs["permissions"]["check"].as_array().filter(|check| check[0] == "perm");
            let ours = table.allow.as_ref().map(|(path, privileges)| json!([path, privileges]));
            assert_eq!(ours, check.map(|check| json!([check[1], check[2]])), "{at}");
        }
    }
}

#[test]
fn every_pattern_compiles_and_every_format_is_known() {
    for schema in [Version::V8, Version::V9].map(Schema::of) {
        for field in schema.tables.values().flat_map(|table| table.fields.values()) {
            assert_eq!(field.matches_pattern(",\n:"), field.pattern.is_none(), "{field:?}");
            assert!(field.props.is_none_or(|table| schema.tables.contains_key(table)), "{field:?}");
            if let Some(format) = field.format {
                assert!(formats::check(schema, format, "?").is_err(), "{format}");
            }
        }
    }
}

fn compare(schema: &Schema, table: &Table, theirs: &Value, at: &str) {
    // The published schemas write `net[n]`, and give the count only in their prose.
    let published_name = |name: &String| match format!("{}[n]", family(name)) {
        indexed if family(name) != name && theirs.get(&indexed).is_some() => indexed,
        _ => name.clone(),
    };
    let ours: BTreeMap<_, _> =
        table.fields.iter().map(|(name, f)| (published_name(name), f)).collect();
    let mut names: Vec<_> =
        theirs.as_object().into_iter().flat_map(|fields| fields.keys()).collect();
    names.sort();
    assert_eq!(Vec::from_iter(ours.keys()), names, "{at}");
    for (name, field) in ours {
        compare_field(schema, field, &theirs[&name], &format!("{at} {name}"));
    }
}

fn compare_field(schema: &Schema, ours: &Field, theirs: &Value, at: &str) {
    let text = |key: &str| theirs[key].as_str();
    let number = |key: &str| theirs[key].as_f64().or_else(|| text(key)?.parse().ok());
    assert_eq!((ours.alias, ours.names), (text("alias"), text("keyAlias")), "{at}");
    if ours.alias.is_some() {
        return;
    }
    assert_eq!(Some(ours.kind.name()), text("type"), "{at}");
    assert_eq!(ours.required, number("optional") != Some(1.0), "{at}");
    assert_eq!(ours.main, number("default_key") == Some(1.0), "{at}");
    assert_eq!((ours.minimum, ours.maximum), (number("minimum"), number("maximum")), "{at}");
    assert_eq!(ours.max_length.map(|max| max as f64), number("maxLength"), "{at}");
    assert_eq!(number("minLength"), None, "{at}");
    assert_eq!(ours.needs, text("requires"), "{at}");
    assert_eq!(
        json!(ours.choices),
        json!(theirs["enum"].as_array().unwrap_or(&Vec::new())),
        "{at}"
    );
    assert_eq!(ours.pattern.map(bare), text("pattern").map(bare), "{at}");
    match (ours.props, &theirs["format"]) {
        (Some(table), format @ Value::Object(_)) => {
            compare(schema, &schema.tables[table], format, at)
        }
        // These property strings are published by name alone.
        (Some(_), format) => assert!(format.is_string(), "{at}"),
        (None, format) => assert_eq!(json!(ours.format), *format, "{at}"),
    }
}

/// A pattern without what differs between Perl's spelling and Rust's: grouping, `\@`, `{,n}`.
fn bare(pattern: &str) -> String {
    regex!(r"\(\?\^?:|[()]").replace_all(pattern, "").replace(r"\@", "@").replace("{,", "{0,")
}
