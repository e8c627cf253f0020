//! Reference pages, in the registry's layout, from the declarations.

use std::fmt::Write;

use crate::provider::registry_of;
use crate::schema::Nesting;
use crate::{Attribute, Model, Provider, Schema, Shape};

pub struct Page {
    /// Below the provider's documentation folder, such as `resources/vm.md`.
    pub path: String,
    pub markdown: String,
}

/// Each page shows the first block of [`Provider::EXAMPLES`] that is of its type.
pub fn pages<P: Provider>() -> Vec<Page> {
    let registry = registry_of::<P>();
    let find =
        |mark: String| P::EXAMPLES.split("\n\n").find(|block| block.contains(&mark)).map(str::trim);
    let page = |folder: &str, title: String, name: &str, schema, hcl| {
        let file = name.strip_prefix(&format!("{}_", P::NAME)).unwrap_or(name);
        Page { path: format!("{folder}/{file}.md"), markdown: render(&title, schema, hcl) }
    };
    let example = find(format!("provider \"{}\"", P::NAME)).map(String::from);
    let index = render(&format!("{} provider", P::NAME), P::Config::schema(), [example, None]);
    let mut pages = vec![Page { path: "index.md".into(), markdown: index }];

    let resources = registry.resources.iter().map(|(name, it)| (*name, it.schema())).collect();
    let [sources, ephemeral] = [&registry.data_sources, &registry.ephemeral_resources]
        .map(|types| types.iter().map(|(name, it)| (*name, it.schema())).collect::<Vec<_>>());
    for (folder, kind, keyword, types) in [
        ("resources", "resource", "resource", resources),
        ("data-sources", "data source", "data", sources),
        ("ephemeral-resources", "ephemeral resource", "ephemeral", ephemeral),
    ] {
        for &(name, schema) in &types {
            // A type with several names has one example.
            let aliases = types.iter().filter(|(_, other)| std::ptr::eq(*other, schema));
            let under_name = |mark: &dyn Fn(&str) -> String| {
                aliases.clone().find_map(|(alias, _)| {
                    Some(find(mark(alias))?.replacen(&mark(alias), &mark(name), 1))
                })
            };
            let example = under_name(&|name| format!("{keyword} \"{name}\""));
            let import =
                under_name(&|name| format!("to = {name}.")).filter(|_| keyword == "resource");
            pages.push(page(folder, format!("{name} ({kind})"), name, schema, [example, import]));
        }
    }
    for (name, function) in &registry.functions {
        let title = format!("{name} (function returning {})", function.returns.label());
        let example = find(format!("::{name}(")).map(String::from);
        pages.push(page("functions", title, name, function.parameters, [example, None]));
    }
    pages
}

fn render(title: &str, schema: &Schema, [example, import]: [Option<String>; 2]) -> String {
    let code = |heading, hcl: Option<String>| {
        hcl.map(|hcl| format!("\n## {heading}\n\n```terraform\n{hcl}\n```\n")).unwrap_or_default()
    };
    let mut page = format!("---\npage_title: \"{title}\"\n---\n\n# {title}\n\n");
    page += "<!-- Generated from the declarations by `make docs`. -->\n\n";
    page += schema.description;
    page += "\n";
    page += &code("Example", example);
    let (outputs, arguments): (Vec<_>, Vec<_>) =
        schema.attributes.iter().partition(|a| a.is_output());
    section(&mut page, "## Arguments", "", &arguments, false);
    section(&mut page, "## Outputs", "", &outputs, true);
    page + &code("Import", import)
}

fn section(
    page: &mut String,
    heading: &str,
    prefix: &str,
    attributes: &[&Attribute],
    is_output: bool,
) {
    if attributes.is_empty() {
        return;
    }
    let _ = write!(page, "\n{heading}\n\n");
    for attribute in attributes {
        let traits = traits(attribute, is_output).join(", ");
        let _ = writeln!(page, "- `{}` ({traits}) {}", attribute.name, attribute.documentation());
    }
    for attribute in attributes {
        if let Shape::Nested(_, inner) = attribute.shape {
            let name = format!("{prefix}{}", attribute.name);
            let inner: Vec<_> = inner.attributes.iter().collect();
            let is_output = is_output || attribute.is_output();
            section(page, &format!("### `{name}`"), &format!("{name}."), &inner, is_output);
        }
    }
}

fn traits(attribute: &Attribute, in_output: bool) -> Vec<String> {
    let kind = match (&attribute.shape, attribute.max_items) {
        _ if !attribute.is_block() => attribute.shape.ty().label(),
        (Shape::Nested(Nesting::Single, _), _) | (_, Some(1)) => "Block".into(),
        (_, Some(limit)) => format!("Blocks, at most {limit}"),
        (_, None) => "Blocks".into(),
    };
    let marks = [
        (attribute.is_required() && !in_output, "required"),
        (attribute.is_output() && !in_output, "output"),
        (attribute.sensitive, "sensitive"),
        (attribute.write_only, "write-only"),
    ];
    let marks = marks.into_iter().filter(|(holds, _)| *holds).map(|(_, mark)| mark.to_owned());
    [kind].into_iter().chain(marks).collect()
}
