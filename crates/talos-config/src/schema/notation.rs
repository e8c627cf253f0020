//! Reads the `.schema` files, which are compiled in; a mistake in one panics in every test.
//!
//! | Notation | Meaning |
//! |---|---|
//! | `type Name T` | Names a type for later lines |
//! | `kind Name@12 { .. }` | A document kind, from Talos 1.12. `apiVersion` and `kind` are implied |
//! | `{ a:T b:T ..Name }` | A record, in the order in which Talos writes it; `..` takes in another's fields |
//! | `a!:T`, `a=:T`, `a@13:T` | Written even when empty; replaced whole by a patch; from Talos 1.13 |
//! | `T?` | Optional: its zero counts as set |
//! | `[T]`, `[T by a b]`, `[T swap a]` | A list, and its [`Pairing`] |
//! | `<T>`, `any` | A map from text to `T`; a map of anything |
//! | `(a\|b)` | One of these words, of which the first is the zero |
//! | `str`, `u16`, `cidr`, .. | A [`Scalar`] |

use std::sync::Arc;

use super::{Field, Kind, Pairing, Scalar, Schema, Type};
use crate::Contract;

pub(crate) fn parse(files: &[&'static str]) -> Schema {
    let mut reader = Reader { rest: "", schema: Schema::default() };
    for file in files {
        reader.rest = file;
        while reader.definition() {}
    }
    reader.schema
}

struct Reader {
    rest: &'static str,
    schema: Schema,
}

impl Reader {
    fn definition(&mut self) -> bool {
        if self.eat("#") {
            self.until('\n');
        } else if self.eat("type ") {
            let (name, ty) = (self.word(), self.ty());
            self.schema.types.insert(name, ty);
        } else if self.eat("kind ") {
            let (name, since, body) = (self.word(), self.since(), self.ty());
            let header = ["apiVersion", "kind"].map(|name| Field {
                name,
                ty: Type::Scalar(Scalar::Text),
                always: true,
                replaced: false,
                since: Contract::V1_0,
            });
            let ty = Type::Record(header.iter().chain(body.fields()).cloned().collect());
            self.schema.kinds.insert(name, Kind { ty, since });
        } else {
            assert!(self.rest.is_empty(), "expected a definition at {:.40}", self.rest);
            return false;
        }
        true
    }

    fn ty(&mut self) -> Type {
        let ty = if self.eat("{") {
            self.record()
        } else if self.eat("[") {
            let item = Arc::new(self.ty());
            let pairing = match self.until(']').split_whitespace().collect::<Vec<_>>()[..] {
                [] => Pairing::Append,
                ["swap", key] => Pairing::SwapBy(key),
                ["by", ref keys @ ..] => Pairing::MergeBy(keys.to_vec()),
                ref other => panic!("unknown pairing {other:?}"),
            };
            Type::List(item, pairing)
        } else if self.eat("<") {
            let value = Arc::new(self.ty());
            self.expect(">");
            Type::Map(value)
        } else if self.eat("(") {
            Type::Scalar(Scalar::Choice(self.until(')').split('|').collect()))
        } else {
            match self.word() {
                "any" => Type::Free,
                name => Scalar::named(name)
                    .map_or_else(|| self.schema.types[name].clone(), Type::Scalar),
            }
        };
        if self.eat("?") { Type::Optional(Arc::new(ty)) } else { ty }
    }

    fn record(&mut self) -> Type {
        let mut fields = Vec::new();
        while !self.eat("}") {
            if self.eat("..") {
                fields.extend_from_slice(self.ty().fields());
                continue;
            }
            let (name, always, replaced, since) =
                (self.word(), self.eat("!"), self.eat("="), self.since());
            self.expect(":");
            fields.push(Field { name, ty: self.ty(), always, replaced, since });
        }
        Type::Record(fields.into())
    }

    fn since(&mut self) -> Contract {
        if self.eat("@") {
            format!("1.{}", self.word()).parse().expect("a known release")
        } else {
            Contract::V1_0
        }
    }

    fn eat(&mut self, token: &str) -> bool {
        self.rest = self.rest.trim_start();
        self.rest.strip_prefix(token).map(|rest| self.rest = rest).is_some()
    }

    fn expect(&mut self, token: &str) {
        assert!(self.eat(token), "expected {token} at {:.40}", self.rest);
    }

    fn word(&mut self) -> &'static str {
        let end = self
            .rest
            .find(|c: char| !c.is_ascii_alphanumeric() && c != '-')
            .unwrap_or(self.rest.len());
        let word;
        (word, self.rest) = self.rest.split_at(end);
        word
    }

    fn until(&mut self, end: char) -> &'static str {
        let text;
        (text, self.rest) = self.rest.split_once(end).expect("a closing character");
        text
    }
}
