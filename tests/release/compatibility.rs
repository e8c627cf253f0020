//! HCL and state that worked with a release work with this one. CONTRIBUTING.md says how the
//! snapshot and the fixtures grow.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;

use serde_json::{Value, json};

use crate::every_provider;
use crate::support::{Cli, World, in_checkout};

const CHANGELOG: &str = include_str!("../../CHANGELOG.md");

/// Each type and attribute by its path, with its own type and what the user may do with it.
type Surface = BTreeMap<String, String>;

fn entries(map: &Value) -> impl Iterator<Item = (&String, &Value)> {
    map.as_object().into_iter().flatten()
}

fn add_block(surface: &mut Surface, path: &str, block: &Value) {
    for (name, attribute) in entries(&block["attributes"]) {
        let (path, nested) = (format!("{path}.{name}"), &attribute["nested_type"]);
        let kind = if nested.is_null() { &attribute["type"] } else { &nested["nesting_mode"] };
        let traits = ["required", "optional", "computed", "sensitive", "write_only"];
        let traits: Vec<_> = traits.into_iter().filter(|it| attribute[it] == true).collect();
        surface.insert(
            path.clone(),
            format!("{} {}", kind.to_string().replace('"', ""), traits.join(" ")),
        );
        add_block(surface, &path, nested);
    }
    for (name, inner) in entries(&block["block_types"]) {
        let path = format!("{path}.{name}");
        surface.insert(path.clone(), format!("block,{}", inner["nesting_mode"].as_str().unwrap()));
        add_block(surface, &path, &inner["block"]);
    }
}

fn surface() -> Surface {
    let world = World::start();
    let project = world.project(Cli::Terraform, &every_provider());
    let printed = project.run(&["providers", "schema", "-json"]).ok().stdout;
    let (schemas, mut surface) = (serde_json::from_str::<Value>(&printed).unwrap(), Surface::new());
    for (source, provider) in entries(&schemas["provider_schemas"]) {
        let name = source.rsplit('/').next().unwrap();
        add_block(&mut surface, &format!("provider:{name}"), &provider["provider"]["block"]);
        for kind in ["resource", "data_source", "ephemeral_resource"] {
            for (name, schema) in entries(&provider[format!("{kind}_schemas")]) {
                let path = format!("{kind}:{name}");
                surface.insert(path.clone(), "type".into());
                add_block(&mut surface, &path, &schema["block"]);
            }
        }
        for (function, signature) in entries(&provider["functions"]) {
            let parameters =
                signature["parameters"].as_array().unwrap().iter().map(|it| &it["type"]);
            let types = json!([Vec::from_iter(parameters), signature["return_type"]]);
            surface
                .insert(format!("function:{name}::{function}"), types.to_string().replace('"', ""));
        }
    }
    surface
}

/// What HCL that was written for `old` would trip over.
fn breaks(old: &Surface, new: &Surface) -> Vec<String> {
    let is_kept = |path: &str, before: &str, now: &str| {
        let has = |text: &str, word| text.split(' ').any(|it| it == word);
        let is_settable = |text| has(text, "required") || has(text, "optional");
        let gains = |word| has(now, word) && !has(before, word);
        before.split(' ').next() == now.split(' ').next()
            && (is_settable(now) || !is_settable(before))
            // Nothing can read a provider's setting.
            && (has(now, "computed") || !has(before, "computed") || path.starts_with("provider:"))
            // An output block must be marked once its value is sensitive.
            && !["required", "sensitive", "write_only"].into_iter().any(gains)
    };
    let changed = old
        .iter()
        .filter(|(path, before)| new.get(*path).is_none_or(|now| !is_kept(path, before, now)));
    let demanded = new.iter().filter(|(path, now)| {
        let parent = path.rsplit_once('.').map(|(parent, _)| parent);
        now.contains("required")
            && !old.contains_key(*path)
            && parent.is_some_and(|it| {
                old.contains_key(it) || it.starts_with("provider:") && !it.contains('.')
            })
    });
    changed.chain(demanded).map(|(path, _)| path.clone()).collect()
}

fn parse(text: &str) -> Surface {
    text.lines()
        .map(|line| line.split_once(' ').unwrap())
        .map(|(a, b)| (a.into(), b.into()))
        .collect()
}

#[test]
fn a_break_is_told_from_an_addition() {
    let old = parse("t type\nt.a string optional\nt.b string computed");
    for (new, broken) in [
        ("t.a string optional computed\nt.b string optional computed\nt.c bool optional", &[][..]),
        ("t.a number optional", &["t.a", "t.b"]),
        (
            "t.a string required\nt.b string computed sensitive\nt.c bool required",
            &["t.a", "t.b", "t.c"],
        ),
    ] {
        assert_eq!(breaks(&old, &parse(&format!("t type\n{new}"))), broken);
    }
}

#[test]
fn no_argument_or_output_vanishes_or_changes_type() {
    let (path, now) = (in_checkout("tests/release/schemas.txt"), surface());
    let released = parse(&fs::read_to_string(&path).unwrap());
    let mut unannounced = breaks(&released, &now);
    unannounced
        .retain(|path| !CHANGELOG.contains(&format!("`{}`", path.split_once(':').unwrap().1)));
    assert_eq!(unannounced, [""; 0]);
    if std::env::var_os("SLIPWAY_RECORD_SCHEMAS").is_some() {
        let lines: String = now.iter().map(|(path, traits)| format!("{path} {traits}\n")).collect();
        return fs::write(path, lines).unwrap();
    }
    assert!(released == now, "the schemas have grown: run `make docs`");
}

#[test]
fn an_output_of_an_argument_that_became_sensitive_works_once_it_is_marked() {
    let hcl = r#"
        resource "k3s_cluster" "this" {
          name     = "lab"
          endpoint = "https://NET.10:6443"
          config   = "etcd-s3-secret-key: S3cretValue"
        }
        output "config" { value = k3s_cluster.this.config }"#;
    let world = World::start();
    for project in Cli::BOTH.map(|cli| world.project(cli, hcl)) {
        project.run(&["plan"]).fails_with("sensitive");
        project.edit("this.config }", "this.config\nsensitive = true\n}");
        project.edit("{ value", "{\nvalue");
        project.apply().never_says("S3cretValue");
    }
}

/// Whether every value of `stored` is in `opened`, which may have gained attributes.
fn is_whole(stored: &Value, opened: &Value) -> bool {
    match (stored, opened) {
        (Value::Object(fields), _) => fields.iter().all(|(name, it)| is_whole(it, &opened[name])),
        (Value::Array(old), Value::Array(new)) => {
            old.len() == new.len()
                && old.iter().all(|it| new.iter().any(|other| is_whole(it, other)))
        }
        // An argument that has become text, to take more than a number.
        (Value::Number(old), Value::String(new)) => old.to_string() == *new,
        _ => stored.is_null() || stored == opened,
    }
}

#[test]
fn the_stored_state_of_every_type_opens_whole() {
    let mut fixtures = Vec::new();
    for file in fs::read_dir(in_checkout("tests/release/states")).unwrap().map(Result::unwrap) {
        let name = file.file_name().into_string().unwrap();
        let [kind, version, "json"] = name.split('.').collect::<Vec<_>>()[..] else {
            panic!("{name}")
        };
        let mut instance: Value = serde_json::from_slice(&fs::read(file.path()).unwrap()).unwrap();
        // The plan below destroys it.
        if kind == "slipway_cluster" {
            instance["attributes"]["deletion_protection"] = json!(false);
        }
        fixtures.push((kind.to_owned(), version.to_owned(), instance));
    }
    let types = surface().into_keys().filter(|path| !path.contains('.'));
    let types: BTreeSet<_> =
        types.filter_map(|it| it.strip_prefix("resource:").map(String::from)).collect();
    assert_eq!(types, fixtures.iter().map(|(kind, ..)| kind.clone()).collect());

    for (cli, registry) in
        [(Cli::Tofu, "registry.opentofu.org"), (Cli::Terraform, "registry.terraform.io")]
    {
        let world = World::start();
        let mut project = world.project(cli, &every_provider());
        for (name, value) in [("OS_AUTH_URL", "http://127.0.0.1:1"), ("OS_TOKEN", "unused")] {
            project.set_env(name, value);
        }
        let resource = |(kind, version, instance): &(String, String, Value)| {
            let provider =
                format!("provider[\"{registry}/slipway/{}\"]", kind.split('_').next().unwrap());
            json!({"mode": "managed", "type": kind, "name": version, "provider": provider, "instances": [instance]})
        };
        let resources: Vec<_> = fixtures.iter().map(resource).collect();
        let state = json!({"version": 4, "terraform_version": "1.11.0", "serial": 1, "lineage": "fixtures", "resources": resources});
        fs::write(project.path("terraform.tfstate"), state.to_string()).unwrap();

        // With no refresh, the plan to destroy them shows each as it was opened, and dials nothing.
        project.set_env("TF_CLI_ARGS_plan", "-refresh=false");
        let plan = project.plan().json;
        for (kind, version, instance) in &fixtures {
            let mut changes = plan["resource_changes"].as_array().unwrap().iter();
            let change = changes.find(|it| it["address"] == format!("{kind}.{version}")).unwrap();
            let opened = &change["change"]["before"];
            for (name, stored) in entries(&instance["attributes"]) {
                assert!(
                    is_whole(stored, &opened[name]),
                    "{kind}.{name}: {stored} became {}",
                    opened[name]
                );
            }
        }
    }
}
