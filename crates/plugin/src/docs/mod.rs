//! Reference pages, in the registry's layout, from the declarations.

mod attributes;

use self::attributes::Section;
use crate::provider::registry_of;
use crate::{Model, Provider, Schema};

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
        let markdown = render(&title, schema, folder == "resources", hcl);
        Page { path: format!("{folder}/{file}.md"), markdown }
    };
    let example = find(format!("provider \"{}\"", P::NAME)).map(String::from);
    let index =
        render(&format!("{} provider", P::NAME), P::Config::schema(), false, [example, None]);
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

fn render(
    title: &str,
    schema: &Schema,
    is_resource: bool,
    [example, import]: [Option<String>; 2],
) -> String {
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
    Section::arguments(is_resource).write(&mut page, "## Arguments", &arguments);
    Section::outputs().write(&mut page, "## Outputs", &outputs);
    page + &code("Import", import)
}
