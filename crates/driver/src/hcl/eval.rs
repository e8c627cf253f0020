//! Expressions. Whatever depends on an unknown value is unknown.

use std::collections::BTreeMap;
use std::path::Path;

use hcl_edit::expr::{
    BinaryOp, BinaryOperator, Expression, ForExpr, FuncCall, ObjectKey, Traversal,
    TraversalOperator, UnaryOperator,
};
use hcl_edit::template::{Element, Template};
use hcl_edit::{Decorated, template::Strip};
use slipway_plugin::Value;

use super::config::reference;
use super::functions;
use crate::values::{Checked, flag, integer, object, text, to_json};

/// What an expression can reach outside itself.
pub trait Globals: Sync {
    fn folder(&self) -> &Path;
    /// The value of a name such as `local.a` or `proxmox_vm.a`.
    fn look_up(&self, name: &str) -> Checked<Value>;
    fn call_provider(&self, provider: &str, function: &str, arguments: &[Value]) -> Checked<Value>;
}

#[derive(Clone)]
pub struct Bindings<'a> {
    globals: &'a dyn Globals,
    /// `count`, `each`, and the variables of loops.
    bound: BTreeMap<String, Value>,
}

impl<'a> Bindings<'a> {
    pub fn new(globals: &'a dyn Globals) -> Self {
        Self { globals, bound: BTreeMap::new() }
    }

    pub fn bind(&self, name: &str, value: Value) -> Self {
        let mut inner = self.clone();
        inner.bound.insert(name.into(), value);
        inner
    }

    /// Binds `name.key` and `name.value`.
    pub fn bind_pair(&self, name: &str, (key, value): (Value, Value)) -> Self {
        self.bind(name, Value::Map([("key".into(), key), ("value".into(), value)].into()))
    }

    pub fn eval(&self, expression: &Expression) -> Checked<Value> {
        Ok(match expression {
            Expression::Null(_) => Value::Null,
            Expression::Bool(flag) => Value::Bool(*flag.value()),
            Expression::Number(number) => Value::Number(number.value().to_string().parse()?),
            Expression::String(text) => text.value().as_str().into(),
            Expression::Array(items) => {
                Value::List(items.iter().map(|item| self.eval(item)).collect::<Checked<_>>()?)
            }
            Expression::Object(fields) => {
                let mut map = BTreeMap::new();
                for (key, field) in fields.iter() {
                    let key = match key {
                        ObjectKey::Ident(name) => name.as_str().into(),
                        ObjectKey::Expression(key) => self.eval(key)?,
                    };
                    if key == Value::Unknown {
                        return Ok(key);
                    }
                    map.insert(text(&key)?, self.eval(field.expr())?);
                }
                Value::Map(map)
            }
            Expression::StringTemplate(template) => match template.as_single_element() {
                Some(Element::Interpolation(only)) => self.eval(&only.expr)?,
                _ => self.render(template)?,
            },
            Expression::HeredocTemplate(heredoc) => self.render(&heredoc.template)?,
            Expression::Parenthesis(inner) => self.eval(inner.inner())?,
            Expression::Variable(name) => {
                self.bound.get(name.as_str()).cloned().ok_or(format!("`{name}` is not declared"))?
            }
            Expression::Conditional(choice) => match self.eval(&choice.cond_expr)? {
                Value::Unknown => Value::Unknown,
                known if flag(&known)? => self.eval(&choice.true_expr)?,
                _ => self.eval(&choice.false_expr)?,
            },
            Expression::FuncCall(call) => self.call(call)?,
            Expression::Traversal(traversal) => self.traverse(traversal)?,
            Expression::UnaryOp(operation) => {
                match (operation.operator.value(), self.eval(&operation.expr)?) {
                    (_, Value::Unknown) => Value::Unknown,
                    (UnaryOperator::Not, operand) => Value::Bool(!flag(&operand)?),
                    (UnaryOperator::Neg, operand) => (-integer(&operand)?).into(),
                }
            }
            Expression::BinaryOp(operation) => self.combine(operation)?,
            Expression::ForExpr(repetition) => self.repeat(repetition)?,
        })
    }

    fn render(&self, template: &Template) -> Checked<Value> {
        let mut rendered = String::new();
        for element in template.iter() {
            match element {
                Element::Literal(literal) => rendered += literal.value(),
                Element::Interpolation(part) if part.strip == Strip::None => {
                    match self.eval(&part.expr)? {
                        Value::Unknown => return Ok(Value::Unknown),
                        known => rendered += &text(&known)?,
                    }
                }
                _ => panic!("the driver has no template directives and no `~`; use a real CLI"),
            }
        }
        Ok(Value::String(rendered))
    }

    fn call(&self, call: &FuncCall) -> Checked<Value> {
        let mut arguments =
            call.args.iter().map(|it| self.eval(it)).collect::<Checked<Vec<_>>>()?;
        if call.args.expand_final() {
            match arguments.pop().unwrap() {
                Value::Unknown => return Ok(Value::Unknown),
                rest => arguments.extend_from_slice(rest.items()),
            }
        }
        let name = call.name.name.as_str();
        match call.name.namespace.as_slice() {
            [] => functions::call(name, &arguments, self.globals.folder()),
            _ if !arguments.iter().all(Value::is_wholly_known) => Ok(Value::Unknown),
            [.., provider] => self.globals.call_provider(provider.as_str(), name, &arguments),
        }
    }

    fn traverse(&self, traversal: &Traversal) -> Checked<Value> {
        let root = traversal.expr.as_variable();
        let is_bound = root.is_some_and(|name| self.bound.contains_key(name.as_str()));
        let (start, taken) = match reference(traversal).filter(|_| !is_bound) {
            Some((name, taken)) => (self.globals.look_up(&name)?, taken),
            None => (self.eval(&traversal.expr)?, 0),
        };
        self.follow(&start, &traversal.operators[taken..])
    }

    fn follow(&self, value: &Value, steps: &[Decorated<TraversalOperator>]) -> Checked<Value> {
        let Some((step, rest)) = steps.split_first() else { return Ok(value.clone()) };
        let key = match step.value() {
            _ if *value == Value::Unknown => return Ok(Value::Unknown),
            TraversalOperator::GetAttr(name) => name.as_str().into(),
            TraversalOperator::Index(index) => self.eval(index)?,
            TraversalOperator::LegacyIndex(index) => Value::Number((*index.value()).into()),
            TraversalOperator::AttrSplat(_) | TraversalOperator::FullSplat(_) => {
                let items = match value {
                    Value::List(_) | Value::Set(_) | Value::Null => value.items(),
                    single => std::slice::from_ref(single),
                };
                let items = items.iter().map(|item| self.follow(item, rest));
                return items.collect::<Checked<_>>().map(Value::List);
            }
        };
        let found = match value {
            _ if key == Value::Unknown => Some(&key),
            Value::Map(map) => map.get(&text(&key)?),
            Value::List(items) => items.get(integer(&key)? as usize),
            _ => None,
        };
        self.follow(found.ok_or_else(|| format!("the value has no {}", to_json(&key)))?, rest)
    }

    fn combine(&self, operation: &BinaryOp) -> Checked<Value> {
        let (left, right) = (self.eval(&operation.lhs_expr)?, self.eval(&operation.rhs_expr)?);
        if !left.is_wholly_known() || !right.is_wholly_known() {
            return Ok(Value::Unknown);
        }
        Ok(match operation.operator.value() {
            BinaryOperator::Eq => (left == right).into(),
            BinaryOperator::NotEq => (left != right).into(),
            BinaryOperator::And => (flag(&left)? && flag(&right)?).into(),
            BinaryOperator::Or => (flag(&left)? || flag(&right)?).into(),
            BinaryOperator::Less => (integer(&left)? < integer(&right)?).into(),
            BinaryOperator::LessEq => (integer(&left)? <= integer(&right)?).into(),
            BinaryOperator::Greater => (integer(&left)? > integer(&right)?).into(),
            BinaryOperator::GreaterEq => (integer(&left)? >= integer(&right)?).into(),
            BinaryOperator::Plus => (integer(&left)? + integer(&right)?).into(),
            BinaryOperator::Minus => (integer(&left)? - integer(&right)?).into(),
            BinaryOperator::Mul => (integer(&left)? * integer(&right)?).into(),
            BinaryOperator::Mod => (integer(&left)? % integer(&right)?).into(),
            BinaryOperator::Div => panic!("the driver has no division; use a real CLI"),
        })
    }

    /// The keys and values that a loop goes through, unless they are unknown.
    pub fn pairs(&self, collection: &Expression) -> Checked<Option<Vec<(Value, Value)>>> {
        Ok(Some(match self.eval(collection)? {
            Value::List(items) => (0..).map(Value::from).zip(items).collect(),
            Value::Set(items) if items.iter().all(Value::is_wholly_known) => {
                items.iter().cloned().zip(items.clone()).collect()
            }
            Value::Map(map) => {
                map.into_iter().map(|(key, item)| (Value::String(key), item)).collect()
            }
            Value::Unknown | Value::Set(_) => return Ok(None),
            other => return Err(format!("{} is not a collection", to_json(&other))),
        }))
    }

    fn repeat(&self, repetition: &ForExpr) -> Checked<Value> {
        assert!(!repetition.grouping, "the driver has no grouping; use a real CLI");
        let intro = &repetition.intro;
        let Some(pairs) = self.pairs(&intro.collection_expr)? else { return Ok(Value::Unknown) };
        let (mut keys, mut values) = (Vec::new(), Vec::new());
        for (key, value) in pairs {
            let mut inner = self.bind(intro.value_var.as_str(), value);
            inner.bound.extend(intro.key_var.as_ref().map(|name| (name.as_str().into(), key)));
            match repetition.cond.as_ref().map(|it| inner.eval(&it.expr)).transpose()? {
                Some(Value::Unknown) => return Ok(Value::Unknown),
                Some(condition) if !flag(&condition)? => continue,
                _ => {}
            }
            match repetition.key_expr.as_ref().map(|key| inner.eval(key)).transpose()? {
                Some(Value::Unknown) => return Ok(Value::Unknown),
                key => keys.extend(key.as_ref().map(text).transpose()?),
            }
            values.push(inner.eval(&repetition.value_expr)?);
        }
        match repetition.key_expr {
            Some(_) => object(keys.into_iter().zip(values.into_iter().map(Ok))),
            None => Ok(Value::List(values)),
        }
    }
}
