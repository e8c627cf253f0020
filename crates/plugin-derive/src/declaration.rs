//! Reads one field's doc comment and `#[tf(...)]` options.

use proc_macro2::TokenStream;
use quote::quote;
use syn::ext::IdentExt;
use syn::{Expr, Ident, Type};

const FLAGS: &[&str] = &[
    "optional",
    "computed",
    "volatile",
    "replace",
    "sensitive",
    "write_only",
    "local",
    "unrecorded",
    "block",
    "single_block",
    "block_or_list",
];
const WITH_VALUE: &[&str] =
    &["default", "one_of", "range", "check", "key", "max_items", "deprecated", "masked"];
const EXCLUSIVE: &[(&str, &str)] = &[
    ("computed", "default"),
    ("write_only", "computed"),
    ("write_only", "default"),
    ("write_only", "replace"),
    ("block", "single_block"),
    ("block", "block_or_list"),
    ("single_block", "block_or_list"),
];
/// The protocol has these only for attributes.
const NOT_FOR_BLOCKS: &[&str] = &["computed", "default", "sensitive", "write_only"];
const DEPENDENT: &[(&str, &str)] = &[("volatile", "computed"), ("optional", "computed")];

pub struct Declaration {
    pub ident: Ident,
    pub name: String,
    pub ty: Type,
    description: String,
    options: Vec<(Ident, Option<Expr>)>,
}

impl Declaration {
    pub fn parse(field: &syn::Field) -> syn::Result<Self> {
        let ident = field.ident.clone().expect("the fields are named");
        let mut options = Vec::new();
        for attribute in field.attrs.iter().filter(|attribute| attribute.path().is_ident("tf")) {
            attribute.parse_nested_meta(|meta| {
                let option = meta.path.require_ident()?.clone();
                let has_value = meta.input.peek(syn::Token![=]);
                let value = match option.to_string().as_str() {
                    name if FLAGS.contains(&name) && has_value => {
                        return Err(meta.error(format!("`{name}` takes no value")));
                    }
                    name if WITH_VALUE.contains(&name) && !has_value => {
                        return Err(meta.error(format!("`{name}` needs a value: `{name} = ...`")));
                    }
                    name if FLAGS.contains(&name) => None,
                    name if WITH_VALUE.contains(&name) => Some(meta.value()?.parse()?),
                    name => {
                        let known = [FLAGS, WITH_VALUE].concat().join(", ");
                        return Err(
                            meta.error(format!("unknown option `{name}`; there are {known}"))
                        );
                    }
                };
                if option != "check" && options.iter().any(|(earlier, _)| *earlier == option) {
                    return Err(meta.error(format!("`{option}` is given twice")));
                }
                options.push((option, value));
                Ok(())
            })?;
        }
        let declaration = Self {
            name: ident.unraw().to_string(),
            ident,
            ty: field.ty.clone(),
            description: doc_text(&field.attrs),
            options,
        };
        match declaration.misuse() {
            Some(message) => Err(syn::Error::new_spanned(&declaration.ident, message)),
            None => Ok(declaration),
        }
    }

    fn has(&self, name: &str) -> bool {
        self.options.iter().any(|(option, _)| option == name)
    }

    fn misuse(&self) -> Option<String> {
        if self.description.is_empty() {
            return Some("the field needs a doc comment: it becomes the user's reference".into());
        }
        if let Some((a, b)) = EXCLUSIVE.iter().find(|(a, b)| self.has(a) && self.has(b)) {
            return Some(format!("`{a}` and `{b}` exclude each other"));
        }
        if let Some(block) =
            ["block", "single_block", "block_or_list"].iter().find(|block| self.has(block))
            && let Some(other) = NOT_FOR_BLOCKS.iter().find(|other| self.has(other))
        {
            return Some(format!("`{block}` and `{other}` exclude each other; mark its fields"));
        }
        if let Some((a, b)) = DEPENDENT.iter().find(|(a, b)| self.has(a) && !self.has(b)) {
            return Some(format!("`{a}` needs `{b}`"));
        }
        let is_option = matches!(&self.ty, Type::Path(ty)
            if ty.path.segments.last().is_some_and(|segment| segment.ident == "Option"));
        ["computed", "write_only"]
            .into_iter()
            .find(|option| self.has(option) && !is_option)
            .map(|option| format!("a `{option}` field is at times absent, so it must be an Option"))
    }

    /// The expression that builds this field's `Attribute`: each option is a builder call.
    pub fn attribute(&self) -> TokenStream {
        let Self { name, ty, description, .. } = self;
        let calls = self.options.iter().map(|(option, value)| {
            if option == "check" {
                quote!(.check(|value| ::slipway_plugin::check_as(value, #value)))
            } else {
                quote!(.#option(#value))
            }
        });
        quote!(::slipway_plugin::Attribute::of::<#ty>(#name, #description) #(#calls)*)
    }
}

/// Joins doc comment lines into paragraphs.
pub fn doc_text(attributes: &[syn::Attribute]) -> String {
    let lines: Vec<String> = attributes
        .iter()
        .filter(|attribute| attribute.path().is_ident("doc"))
        .filter_map(|attribute| match &attribute.meta.require_name_value().ok()?.value {
            Expr::Lit(syn::ExprLit { lit: syn::Lit::Str(text), .. }) => Some(text.value()),
            _ => None,
        })
        .map(|line| line.trim().to_owned())
        .collect();
    lines.split(String::is_empty).map(|lines| lines.join(" ")).collect::<Vec<_>>().join("\n\n")
}
