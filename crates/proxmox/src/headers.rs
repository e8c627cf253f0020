use std::str::FromStr;

use reqwest::header::{AUTHORIZATION, HeaderMap, HeaderName, HeaderValue};

/// Headers for every request. They may hold a proxy's secret, so there is no `Debug`.
#[derive(Default)]
pub struct ExtraHeaders(pub(crate) HeaderMap);

impl FromStr for ExtraHeaders {
    type Err = String;

    /// From `Name,value,Other-Name,value`. An error never repeats the text.
    fn from_str(text: &str) -> Result<Self, String> {
        let mut headers = HeaderMap::new();
        let parts: Vec<_> = text.split_terminator(',').map(str::trim).collect();
        for (pair, number) in parts.chunks(2).zip(1..) {
            let [name, value] = pair else {
                return Err(format!(
                    "Header {number} has no value. Write each header as `Name,value`."
                ));
            };
            let (Ok(name), Ok(mut value)) =
                (name.parse::<HeaderName>(), value.parse::<HeaderValue>())
            else {
                return Err(format!("Header {number} holds a character that HTTP does not allow."));
            };
            if name == AUTHORIZATION {
                return Err(
                    "Proxmox reads the header `Authorization` itself, so it cannot be set here."
                        .into(),
                );
            }
            value.set_sensitive(true);
            headers.insert(name, value);
        }
        Ok(Self(headers))
    }
}
