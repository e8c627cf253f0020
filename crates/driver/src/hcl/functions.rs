//! The built-in functions that the tests use.

use std::path::Path;

use aws_lc_rs::digest::{SHA256, digest};
use base64::prelude::{BASE64_STANDARD, Engine};
use slipway_plugin::{Type, Value};

use crate::values::{Checked, convert, entries, from_json, integer, sorted_set, text, to_json};

pub fn call(name: &str, arguments: &[Value], folder: &Path) -> Checked<Value> {
    let keeps_unknown_parts =
        ["concat", "merge", "values", "keys", "tolist", "sensitive", "nonsensitive"]
            .contains(&name);
    let is_known =
        |it: &Value| it.is_wholly_known() || (keeps_unknown_parts && *it != Value::Unknown);
    if !arguments.iter().all(is_known) {
        return Ok(Value::Unknown);
    }
    let fail = |cause: &dyn ToString| format!("{name}: {}", cause.to_string());
    let string = |text: &str| Value::from(text);
    Ok(match (name, arguments) {
        ("sensitive" | "nonsensitive" | "tomap", [value]) => value.clone(),
        ("tostring", [value]) => convert(value, &Type::String)?,
        ("tonumber", [value]) => convert(value, &Type::Number)?,
        ("tolist", [items]) => Value::List(items.items().into()),
        ("toset", [items]) => sorted_set(items.items().into()),
        ("reverse", [items]) => Value::List(items.items().iter().rev().cloned().collect()),
        ("concat", lists) => Value::List(lists.iter().flat_map(Value::items).cloned().collect()),
        ("contains", [items, wanted]) => items.items().contains(wanted).into(),
        ("range", [end]) => Value::List((0..integer(end)?).map(Value::from).collect()),
        ("length", [Value::String(text)]) => (text.chars().count() as i64).into(),
        ("length", [items]) => ((items.items().len() + entries(items).count()) as i64).into(),
        ("keys", [map]) => Value::List(entries(map).map(|(key, _)| string(key)).collect()),
        ("values", [map]) => Value::List(entries(map).map(|(_, value)| value.clone()).collect()),
        ("merge", maps) => {
            Value::Map(maps.iter().flat_map(entries).map(|(k, v)| (k.clone(), v.clone())).collect())
        }
        ("coalesce", choices) => (choices.iter().find(|it| !it.is_null() && **it != string("")))
            .ok_or_else(|| fail(&"every argument is empty"))?
            .clone(),
        ("join", [separator, items]) => {
            let parts = items.items().iter().map(text).collect::<Checked<Vec<_>>>()?;
            string(&parts.join(&text(separator)?))
        }
        ("split", [separator, whole]) => {
            Value::List(text(whole)?.split(&text(separator)?).map(string).collect())
        }
        ("replace", [whole, old, new]) if !text(old)?.starts_with('/') => {
            string(&text(whole)?.replace(&text(old)?, &text(new)?))
        }
        ("trimprefix", [whole, prefix]) => {
            let whole = text(whole)?;
            string(whole.strip_prefix(&text(prefix)?).unwrap_or(&whole))
        }
        ("trimspace", [whole]) => string(text(whole)?.trim()),
        ("file", [path]) => {
            string(&std::fs::read_to_string(folder.join(text(path)?)).map_err(|it| fail(&it))?)
        }
        // JSON is YAML too. Terraform's own layout differs.
        ("jsonencode" | "yamlencode", [value]) => string(&to_json(value).to_string()),
        ("jsondecode", [json]) => {
            from_json(&serde_json::from_str(&text(json)?).map_err(|it| fail(&it))?)
        }
        ("base64encode", [plain]) => string(&BASE64_STANDARD.encode(text(plain)?)),
        ("base64decode", [coded]) => {
            let bytes = BASE64_STANDARD.decode(text(coded)?).map_err(|it| fail(&it))?;
            string(str::from_utf8(&bytes).map_err(|it| fail(&it))?)
        }
        ("sha256", [plain]) => string(&hex::encode(digest(&SHA256, text(plain)?.as_bytes()))),
        ("base64sha256", [plain]) => {
            string(&BASE64_STANDARD.encode(digest(&SHA256, text(plain)?.as_bytes())))
        }
        _ => panic!("the driver has no `{name}` for these {} arguments", arguments.len()),
    })
}
