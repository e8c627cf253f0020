//! Durations and sizes, in the spellings that Talos reads and writes.

use crate::value::Value;

const SECOND: u128 = 1_000_000_000;

/// Respells a duration: `90s` becomes `1m30s`.
pub(crate) fn duration(text: &str) -> Option<String> {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let nanos = if unsigned == "0" { 0 } else { nanoseconds(unsigned)? };
    let decimal = |amount: u128, unit: u128| {
        let fraction = format!(".{:0width$}", amount % unit, width = unit.ilog10() as usize);
        format!("{}{}", amount / unit, fraction.trim_end_matches('0').trim_end_matches('.'))
    };
    let (minutes, seconds) = (nanos / (60 * SECOND), decimal(nanos % (60 * SECOND), SECOND));
    let size = match nanos {
        0 => return Some("0s".into()),
        1..1_000 => format!("{nanos}ns"),
        1_000..1_000_000 => format!("{}µs", decimal(nanos, 1_000)),
        1_000_000..SECOND => format!("{}ms", decimal(nanos, 1_000_000)),
        _ if minutes == 0 => format!("{seconds}s"),
        _ if minutes < 60 => format!("{minutes}m{seconds}s"),
        _ => format!("{}h{}m{seconds}s", minutes / 60, minutes % 60),
    };
    Some(if text.starts_with('-') { format!("-{size}") } else { size })
}

fn nanoseconds(mut text: &str) -> Option<u128> {
    let is_numeric = |c: char| c.is_ascii_digit() || c == '.';
    let mut total = 0;
    loop {
        let (number, rest) = text.split_at(text.find(|c| !is_numeric(c))?);
        let (unit, rest) = rest.split_at(rest.find(is_numeric).unwrap_or(rest.len()));
        let unit = match unit {
            "ns" => 1,
            "us" | "µs" | "μs" => 1_000,
            "ms" => 1_000_000,
            "s" => SECOND,
            "m" => 60 * SECOND,
            "h" => 3600 * SECOND,
            _ => return None,
        };
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        let digits: u64 = format!("{whole}{fraction}").parse().ok()?;
        total += u128::from(digits) * unit / 10u128.checked_pow(fraction.len().try_into().ok()?)?;
        i64::try_from(total).ok()?;
        text = rest;
        if text.is_empty() {
            return Some(total);
        }
    }
}

/// Reads a size such as `1.5 GB`, `20GiB` or `512`.
pub(crate) fn bytes(text: &str) -> Option<u64> {
    let (number, unit) = text.split_at(
        text.find(|c: char| !c.is_ascii_digit() && !".,".contains(c)).unwrap_or(text.len()),
    );
    let unit = unit.trim().to_ascii_lowercase();
    let unit = unit.strip_suffix('b').unwrap_or(&unit);
    let (prefix, base) = unit
        .strip_suffix('i')
        .filter(|rest| !rest.is_empty())
        .map_or((unit, 1000f64), |rest| (rest, 1024.0));
    let power = ["", "k", "m", "g", "t", "p", "e"].iter().position(|known| *known == prefix)?;
    let size = number.replace(',', "").parse::<f64>().ok()? * base.powi(power as i32);
    (size < u64::MAX as f64).then_some(size as u64)
}

/// A size in decimal units where their short form is exact, and otherwise in bytes.
pub(crate) fn disk_size(size: u64) -> Value {
    let power = size.max(1).ilog(1000);
    let amount = (size as f64 / 1000f64.powi(power as i32) * 10.0).round() / 10.0;
    let decimals = usize::from(amount < 10.0 && size != 0);
    let short =
        format!("{amount:.decimals$} {}B", ["", "k", "M", "G", "T", "P", "E"][power as usize]);
    if size.is_multiple_of(1000) && bytes(&short) == Some(size) {
        Value::Text(short)
    } else {
        Value::Int(size.into())
    }
}
