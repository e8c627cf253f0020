//! Logs go to standard error, from where the CLI copies them into its own.

use std::fmt;

use tracing::{Event, Subscriber};
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::fmt::format::Writer;
use tracing_subscriber::fmt::{FmtContext, FormatEvent, FormatFields};
use tracing_subscriber::prelude::*;
use tracing_subscriber::registry::LookupSpan;

/// Libraries log requests whole, credentials included, so they are never heard.
const OWN_CRATES: &str = "slipway";

pub fn start() {
    let wanted = ["TF_LOG_PROVIDER", "TF_LOG"]
        .into_iter()
        .find_map(|name| std::env::var(name).ok().filter(|level| !level.is_empty()));
    // Like the CLI, take any other word, such as JSON, for TRACE.
    let level = wanted.map_or(LevelFilter::OFF, |word| match word.parse() {
        Ok(level) if word.parse::<u8>().is_err() => level,
        _ => LevelFilter::TRACE,
    });
    let lines =
        tracing_subscriber::fmt::layer().event_format(Prefixed).with_writer(std::io::stderr);
    tracing_subscriber::registry()
        .with(lines)
        .with(Targets::new().with_target(OWN_CRATES, level))
        .init();
}

/// `[INFO] message`: the CLI takes each line's level from that prefix.
struct Prefixed;

impl<S, N> FormatEvent<S, N> for Prefixed
where
    S: Subscriber + for<'a> LookupSpan<'a>,
    N: for<'a> FormatFields<'a> + 'static,
{
    fn format_event(
        &self,
        cx: &FmtContext<'_, S, N>,
        mut log: Writer<'_>,
        event: &Event<'_>,
    ) -> fmt::Result {
        let (level, mut message) = (event.metadata().level(), String::new());
        cx.format_fields(Writer::new(&mut message), event)?;
        let message = crate::secrets::seen().hide(&message);
        message.lines().try_for_each(|line| writeln!(log, "[{level}] {line}"))
    }
}
