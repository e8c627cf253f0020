//! What an unquoted scalar means when no field type says otherwise.

pub(crate) enum Plain {
    Null,
    Bool(bool),
    Int(i128),
    Float(f64),
    Date,
    Text,
}

pub(crate) fn resolve(text: &str) -> Plain {
    match text {
        "" | "~" | "null" | "Null" | "NULL" => Plain::Null,
        "true" | "True" | "TRUE" => Plain::Bool(true),
        "false" | "False" | "FALSE" => Plain::Bool(false),
        ".inf" | ".Inf" | ".INF" | "+.inf" | "+.Inf" | "+.INF" => Plain::Float(f64::INFINITY),
        "-.inf" | "-.Inf" | "-.INF" => Plain::Float(f64::NEG_INFINITY),
        ".nan" | ".NaN" | ".NAN" => Plain::Float(f64::NAN),
        _ if !text.starts_with(|c: char| c.is_ascii_digit() || "+-.".contains(c)) => Plain::Text,
        _ if is_date(text) => Plain::Date,
        _ => {
            let digits = text.replace('_', "");
            let float = || digits.parse().ok().filter(|number: &f64| number.is_finite());
            integer(&digits)
                .map(Plain::Int)
                .or_else(|| float().map(Plain::Float))
                .unwrap_or(Plain::Text)
        }
    }
}

/// The YAML 1.1 words that count as booleans, quoted or not, where a field is a boolean.
pub(crate) fn switch(text: &str) -> Option<bool> {
    match text {
        "y" | "Y" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" => Some(true),
        "n" | "N" | "no" | "No" | "NO" | "off" | "Off" | "OFF" => Some(false),
        _ => None,
    }
}

fn integer(text: &str) -> Option<i128> {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let (radix, digits) = match unsigned.as_bytes() {
        [b'0', b'x' | b'X', ..] => (16, &unsigned[2..]),
        [b'0', b'o' | b'O', ..] => (8, &unsigned[2..]),
        [b'0', b'b' | b'B', ..] => (2, &unsigned[2..]),
        [b'0', ..] => (8, unsigned),
        _ => (10, unsigned),
    };
    if digits.starts_with('+') {
        return None;
    }
    let size = i128::from(u64::from_str_radix(digits, radix).ok()?);
    Some(if text.starts_with('-') { -size } else { size })
        .filter(|number| *number >= i64::MIN.into())
}

fn is_date(text: &str) -> bool {
    let (date, time) = text.split_once(['T', 't', ' ']).unwrap_or((text, "0:0:0"));
    let within = |part: &str, most: u8| {
        part.len() <= 2 && part.parse().is_ok_and(|n: u8| (1..=most).contains(&n))
    };
    let is_day = matches!(date.splitn(4, '-').collect::<Vec<_>>()[..], [year, month, day]
        if year.len() == 4 && year.bytes().all(|b| b.is_ascii_digit()) && within(month, 12) && within(day, 31));
    is_day
        && time.matches(':').count() >= 2
        && time.chars().all(|c| c.is_ascii_digit() || ":.+-Z".contains(c))
}
