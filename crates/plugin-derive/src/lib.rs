//! `#[derive(Model)]`. The options are described on `slipway_plugin::Model`.

mod declaration;

use declaration::Declaration;
use proc_macro2::TokenStream;
use quote::{format_ident, quote};
use syn::{Data, DeriveInput, Fields};

#[proc_macro_derive(Model, attributes(tf))]
pub fn derive_model(input: proc_macro::TokenStream) -> proc_macro::TokenStream {
    let input = syn::parse_macro_input!(input as DeriveInput);
    expand(&input).unwrap_or_else(syn::Error::into_compile_error).into()
}

fn expand(input: &DeriveInput) -> syn::Result<TokenStream> {
    let Data::Struct(syn::DataStruct { fields: Fields::Named(fields), .. }) = &input.data else {
        return Err(syn::Error::new_spanned(input, "a model is a struct with named fields"));
    };
    if !input.generics.params.is_empty() {
        let message = "a model has one schema, so it cannot be generic";
        return Err(syn::Error::new_spanned(&input.generics, message));
    }
    if let Some(option) = input.attrs.iter().find(|attribute| attribute.path().is_ident("tf")) {
        return Err(syn::Error::new_spanned(option, "`#[tf(...)]` belongs on a field"));
    }
    let fields = fields.named.iter().map(Declaration::parse).collect::<syn::Result<Vec<_>>>()?;

    let model = &input.ident;
    let visibility = &input.vis;
    let description = declaration::doc_text(&input.attrs);
    let idents: Vec<_> = fields.iter().map(|field| &field.ident).collect();
    let types: Vec<_> = fields.iter().map(|field| &field.ty).collect();
    let keys: Vec<_> =
        fields.iter().map(|field| format_ident!("{}", field.name.to_uppercase())).collect();
    let attributes = fields.iter().map(Declaration::attribute);
    let positions = 0..fields.len();

    Ok(quote! {
        #[allow(dead_code)]
        impl #model {
            #(#visibility const #keys: ::slipway_plugin::Key<#model, #types> =
                ::slipway_plugin::Key::at(#positions);)*
        }

        impl ::slipway_plugin::Model for #model {
            fn schema() -> &'static ::slipway_plugin::Schema {
                static SCHEMA: ::std::sync::LazyLock<::slipway_plugin::Schema> =
                    ::std::sync::LazyLock::new(|| ::slipway_plugin::Schema {
                        description: #description,
                        attributes: ::std::vec![#(#attributes),*],
                    });
                &SCHEMA
            }

            #[allow(unused_variables)]
            fn from_object(object: &::slipway_plugin::Value) -> ::slipway_plugin::Result<Self> {
                Ok(Self { #(#idents: Self::#keys.decode(object)?),* })
            }

            fn to_object(&self) -> ::slipway_plugin::Value {
                ::slipway_plugin::Value::Map([#(Self::#keys.encode(&self.#idents)),*].into())
            }
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn refusal(field: TokenStream) -> String {
        expand(&syn::parse_quote!(struct Example { #field })).unwrap_err().to_string()
    }

    #[test]
    fn a_field_must_be_documented() {
        assert!(refusal(quote!(name: String)).contains("needs a doc comment"));
    }

    #[test]
    fn contradictory_options_do_not_compile() {
        for (options, message) in [
            (quote!(computed, default = 1), "`computed` and `default` exclude each other"),
            (quote!(write_only, replace), "`write_only` and `replace` exclude each other"),
            (quote!(block, computed), "`block` and `computed` exclude each other"),
            (quote!(volatile), "`volatile` needs `computed`"),
            (quote!(optional), "`optional` needs `computed`"),
            (quote!(single_block, default = 1), "`single_block` and `default` exclude each other"),
            (quote!(block, sensitive), "`block` and `sensitive` exclude each other"),
            (quote!(requred), "unknown option `requred`; there are optional, computed"),
            (quote!(replace = true), "`replace` takes no value"),
            (quote!(default), "`default` needs a value"),
            (quote!(default = 1, default = 2), "`default` is given twice"),
        ] {
            let refusal = refusal(quote!(#[doc = "A size."] #[tf(#options)] size: Option<u32>));
            assert!(refusal.contains(message), "{options}: {refusal}");
        }
    }

    #[test]
    fn only_a_plain_struct_is_a_model() {
        for (item, message) in [
            ("enum Example { A }", "a struct with named fields"),
            ("struct Example(u32);", "a struct with named fields"),
            ("struct Example<T> {}", "cannot be generic"),
            ("#[tf(replace)] struct Example {}", "belongs on a field"),
        ] {
            let refusal = expand(&syn::parse_str(item).unwrap()).unwrap_err().to_string();
            assert!(refusal.contains(message), "{item}: {refusal}");
        }
    }

    #[test]
    fn a_value_that_may_be_absent_must_be_an_option() {
        for options in [quote!(computed), quote!(write_only)] {
            let refusal = refusal(quote!(#[doc = "A size."] #[tf(#options)] size: u32));
            assert!(refusal.contains("must be an Option"), "{options}: {refusal}");
        }
    }
}
