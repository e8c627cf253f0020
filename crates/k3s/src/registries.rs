//! registries.yaml. k3s skips a key that it does not know, and then pulls from the origin without
//! a word, so all checking happens here.

use slipway_api::Result;

use crate::yaml::{self, Entry, Node, Settings, Shape};

const SECTIONS: [&str; 3] = ["mirrors", "configs", "auths"];
const MIRROR: [&str; 2] = ["endpoint", "rewrite"];
const CONFIG: [&str; 2] = ["auth", "tls"];
const AUTH: [&str; 4] = ["username", "password", "auth", "identity_token"];
const TLS: [&str; 4] = ["ca_file", "cert_file", "key_file", "insecure_skip_verify"];

pub fn check_registries(text: &str) -> Result<()> {
    let file = Settings::read(text)?;
    file.slip?;
    for section in fields(&file.root, "the file", &SECTIONS)? {
        for host in entries(&section.value, &section.name)? {
            let path = format!("{}.{}", section.name, shown_host(&host.name));
            match &*section.name {
                "mirrors" => check_mirror(&host.value, &path)?,
                "configs" => check_config(&host.value, &path)?,
                _ => check_values(&host.value, &path, &AUTH)?,
            }
        }
    }
    Ok(())
}

fn check_mirror(mirror: &Node, path: &str) -> Result<()> {
    fields(mirror, path, &MIRROR)?;
    let Some(endpoints) = mirror.get("endpoint") else { return Ok(()) };
    match &endpoints.shape {
        Shape::Null => Ok(()),
        Shape::List(urls) if urls.iter().all(|url| url.text().is_some()) => Ok(()),
        _ => Err(endpoints.place.error(format_args!("{path}.endpoint must be a list of URLs"))),
    }
}

fn check_config(config: &Node, path: &str) -> Result<()> {
    fields(config, path, &CONFIG)?.iter().try_for_each(|Entry { name, value, .. }| {
        check_values(value, &format!("{path}.{name}"), if &**name == "auth" { &AUTH } else { &TLS })
    })
}

fn check_values(map: &Node, path: &str, known: &[&str]) -> Result<()> {
    for entry in fields(map, path, known)? {
        if AUTH.contains(&&*entry.name) {
            entry.check_not_swallowed()?;
        }
        if matches!(entry.value.shape, Shape::List(_) | Shape::Map(_)) {
            return Err(entry.place().error(format_args!(
                "{path}.{} must be one value; put quotes around one that starts with `[` or `{{`",
                entry.name
            )));
        }
    }
    Ok(())
}

fn entries<'a>(map: &'a Node, path: &str) -> Result<&'a [Entry]> {
    if matches!(map.shape, Shape::Null | Shape::Map(_)) {
        return Ok(map.entries());
    }
    let space = map.text().and_then(yaml::foreign_space).map(|why| format!("; the text {why}"));
    Err(map.place.error(format_args!("{path} must be a map{}", space.unwrap_or_default())))
}

/// The entries of a map that may have only the `known` keys.
fn fields<'a>(map: &'a Node, path: &str, known: &[&str]) -> Result<&'a [Entry]> {
    let all = entries(map, path)?;
    let Some(index) = all.iter().position(|entry| !known.contains(&&*entry.name)) else {
        return Ok(all);
    };
    let (entry, previous) = (&all[index], all[..index].last().map(|it| &*it.name));
    // A key that is indented wrongly is known at another level.
    let every_key = [&SECTIONS[..], &MIRROR, &CONFIG, &AUTH, &TLS].concat();
    let lowercase = entry.name.to_lowercase();
    let nearest = every_key.into_iter().min_by_key(|it| strsim::osa_distance(&lowercase, it));
    let key = entry.describe_unknown(nearest, previous);
    let space = yaml::foreign_space(&entry.name).map(|why| format!("; it {why}"));
    Err(entry.place().error(format_args!(
        "{path} accepts {}, but not {key}{}",
        known.join(", "),
        space.unwrap_or_default()
    )))
}

/// Anything but a host's name may be a piece of a secret, or a URL that holds one.
fn shown_host(key: &str) -> &str {
    let (name, port) = key.split_once(':').unwrap_or((key, "0"));
    let has_domain = name.contains('.') || name == "localhost";
    let is_host = has_domain && crate::is_dns_name(name) && port.parse::<u16>().is_ok();
    if is_host || key == "*" { key } else { "HOST" }
}
