//! Conversions between the wire's messages and ours, and the guard around every handler.

use std::cell::RefCell;
use std::panic::{self, AssertUnwindSafe};

use futures_util::FutureExt;

use crate::path::Step;
use crate::value::msgpack;
use crate::{Context, Diagnostic, Path, Result, Schema, Value, protocol as pb, secrets};

thread_local! {
    static LAST_PANIC_AT: RefCell<String> = const { RefCell::new(String::new()) };
}

/// Notes where a panic happens, for [`guarded`]. The stock hook would print its message whole,
/// secrets included.
pub fn locate_panics() {
    panic::set_hook(Box::new(|panic| {
        let place = panic.location().map(ToString::to_string).unwrap_or_default();
        tracing::error!("panicked at {place}");
        LAST_PANIC_AT.set(place);
    }));
}

/// Runs a handler. Its error or its panic becomes a diagnostic, and the other calls go on.
pub async fn guarded<T>(cx: &Context, handler: impl Future<Output = Result<T>>) -> Option<T> {
    let result = AssertUnwindSafe(handler).catch_unwind().await.unwrap_or_else(|panic| {
        let message = (panic.downcast_ref::<String>().map(String::as_str))
            .or(panic.downcast_ref::<&str>().copied());
        let (place, message) = (LAST_PANIC_AT.take(), message.unwrap_or("no message"));
        Err(Diagnostic::bug(format!("The provider panicked at {place}: {message}")))
    });
    result.map_err(|error| cx.report(error)).ok()
}

pub fn decode(
    cx: &Context,
    encoded: Option<&pb::Encoded>,
    schema: &'static Schema,
) -> Result<Value> {
    cx.gathered().schema = Some(schema);
    let Some(encoded) = encoded else { return Ok(Value::Null) };
    let value = msgpack::decode(&encoded.msgpack, &schema.ty())?;
    secrets::seen().learn(schema, &value);
    Ok(value)
}

pub fn encode(value: &Value) -> pb::Encoded {
    pb::Encoded { msgpack: msgpack::encode(value) }
}

pub fn path(path: &Path) -> pb::Path {
    use pb::path_step::Selector;
    let step = |step: &Step| pb::PathStep {
        selector: Some(match step {
            Step::Attribute(name) => Selector::Attribute(name.clone()),
            Step::Key(key) => Selector::Key(key.clone()),
            Step::Index(index) => Selector::Index(*index as i64),
        }),
    };
    pb::Path { steps: path.0.iter().map(step).collect() }
}

pub fn diagnostics(cx: &Context) -> Vec<pb::Diagnostic> {
    let schema = cx.gathered().schema;
    let locate = |full: &Path| path(&schema.map_or_else(|| full.clone(), |s| s.locatable(full)));
    let hide = |text: &str| secrets::seen().hide(text);
    let convert = |found: Diagnostic| pb::Diagnostic {
        severity: if found.is_error { pb::Severity::Error } else { pb::Severity::Warning }.into(),
        path: (!found.path.0.is_empty()).then(|| locate(&found.path)),
        summary: hide(&found.summary),
        detail: hide(&found.detail),
    };
    cx.gathered().diagnostics.drain(..).map(convert).collect()
}

pub fn private(cx: &Context) -> Vec<u8> {
    cx.gathered().private.encode()
}

pub fn state(cx: &Context, state: Option<Value>) -> pb::StateReply {
    pb::StateReply {
        state: state.as_ref().map(encode),
        diagnostics: diagnostics(cx),
        private: private(cx),
    }
}
