//! A client for the Image Factory.

use std::time::Duration;

use reqwest::header::{CONTENT_TYPE, LOCATION};
use reqwest::{Client, RequestBuilder, StatusCode};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use slipway_api::http::{HttpSettings, Redirects, read_body};
use slipway_api::{Error, Kind, Result, Retry};
use slipway_input::Environment;
use slipway_talos_config::Schematic;
use slipway_wait::Deadline;
use url::Url;

const PUBLIC_FACTORY: &str = "https://factory.talos.dev";
const URL_VARIABLE: &str = "TALOS_IMAGE_FACTORY_URL";
const CONNECT_LIMIT: Duration = Duration::from_secs(15);
/// These make three seconds of pauses: a factory that is down must not hold up a plan.
const RETRIES: u32 = 5;
const LONGEST_REPLY: usize = 8 << 20;
const LONGEST_QUOTE: usize = 500;
const MOST_REDIRECTS: usize = 10;

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Extension {
    pub name: String,
    pub r#ref: String,
    pub digest: String,
    pub author: String,
    pub description: String,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Overlay {
    pub name: String,
    pub image: String,
    pub r#ref: String,
    pub digest: String,
}

/// A user and password in the URL are sent as basic authentication.
pub struct ImageFactory {
    pub base: Url,
    client: Client,
}

impl ImageFactory {
    /// Without a URL, the one that the environment names, or else the public one.
    pub fn at(url: Option<Url>, environment: &Environment) -> Result<Self> {
        let named =
            || environment.text(&[URL_VARIABLE]).as_deref().unwrap_or(PUBLIC_FACTORY).parse();
        let invalid = |cause| Error::invalid(format!("{URL_VARIABLE} is not a URL: {cause}."));
        Self::new(url.map_or_else(named, Ok).map_err(invalid)?)
    }

    pub fn new(base: Url) -> Result<Self> {
        let settings = HttpSettings {
            connect_timeout: Some(CONNECT_LIMIT),
            // A schematic may hold secrets, so it goes to no other host.
            redirects: Redirects::SameHost(MOST_REDIRECTS),
            ..HttpSettings::default()
        };
        Ok(Self { base, client: settings.client()? })
    }

    /// The URL without its login.
    pub fn name(&self) -> String {
        format!(
            "{}{}",
            self.base.origin().ascii_serialization(),
            self.base.path().trim_end_matches('/')
        )
    }

    /// A factory that knows its caller adds an `owner` to a schematic, and so changes the ID.
    pub fn has_login(&self) -> bool {
        !self.base.username().is_empty()
    }

    /// Stores a schematic, which is safe to repeat, and returns its ID.
    pub async fn store(&self, schematic: &Schematic, deadline: &Deadline) -> Result<String> {
        #[derive(Deserialize)]
        struct Stored {
            id: String,
        }
        let request = || {
            let request = self.client.post(self.url(&["schematics"]));
            let request = request.header(CONTENT_TYPE, "application/yaml");
            request.body(schematic.canonical_text().to_owned())
        };
        Ok(self.ask::<Stored>(request, deadline).await?.id)
    }

    /// The YAML of a stored schematic.
    pub async fn schematic(&self, id: &str, deadline: &Deadline) -> Result<String> {
        let body = self.fetch(|| self.client.get(self.url(&["schematics", id])), deadline).await?;
        Ok(String::from_utf8_lossy(&body).into())
    }

    /// Oldest first.
    pub async fn versions(&self, deadline: &Deadline) -> Result<Vec<String>> {
        self.list(&["versions"], deadline).await
    }

    pub async fn extensions(&self, version: &str, deadline: &Deadline) -> Result<Vec<Extension>> {
        self.list(&["version", version, "extensions", "official"], deadline).await
    }

    pub async fn overlays(&self, version: &str, deadline: &Deadline) -> Result<Vec<Overlay>> {
        self.list(&["version", version, "overlays", "official"], deadline).await
    }

    pub fn url(&self, segments: &[&str]) -> Url {
        let mut url = self.base.clone();
        if let Ok(mut path) = url.path_segments_mut() {
            path.pop_if_empty().extend(segments);
        }
        url
    }

    async fn list<T: DeserializeOwned>(
        &self,
        path: &[&str],
        deadline: &Deadline,
    ) -> Result<Vec<T>> {
        // Go writes an empty list as null.
        let items: Option<_> = self.ask(|| self.client.get(self.url(path)), deadline).await?;
        Ok(items.unwrap_or_default())
    }

    async fn ask<T: DeserializeOwned>(
        &self,
        request: impl Fn() -> RequestBuilder,
        deadline: &Deadline,
    ) -> Result<T> {
        let body = self.fetch(request, deadline).await?;
        serde_json::from_slice(&body).map_err(|_| {
            let why = format!(
                "{} did not reply like an Image Factory. Check the factory's URL. The reply \
                 was: {}",
                self.name(),
                quote(&body)
            );
            Error::refused(why)
        })
    }

    async fn fetch(
        &self,
        request: impl Fn() -> RequestBuilder,
        deadline: &Deadline,
    ) -> Result<Vec<u8>> {
        let name = self.name();
        let call = || async {
            send(request()).await.map_err(|error| {
                let message = format!("{name} {error}");
                error.with_message(message)
            })
        };
        // The public factory is shared, so this backs off faster than a wait for a node.
        Retry::new(deadline, format!("the Image Factory at {name}"))
            .backoff(|_| Duration::MAX)
            .max_retries(Some(RETRIES))
            .also(&[Kind::Untrusted, Kind::Invalid])
            .race(call)
            .await
    }
}

async fn send(request: RequestBuilder) -> Result<Vec<u8>> {
    let unreachable = |error: Error| error.context("cannot be reached");
    let mut response = request.send().await.map_err(|cause| unreachable(cause.into()))?;
    let status = response.status();
    if let Some(place) = response.headers().get(LOCATION).filter(|_| status.is_redirection()) {
        let why = format!(
            "redirects to {place:?}. If that is the factory, use it in `image_factory_url`."
        );
        return Err(Error::refused(why));
    }
    let Some(body) = read_body(&mut response, LONGEST_REPLY).await.map_err(unreachable)? else {
        return Err(Error::refused(format!(
            "sent a reply of more than {} MiB",
            LONGEST_REPLY >> 20
        )));
    };
    if status.is_success() {
        return Ok(body);
    }
    let is_transient = status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS;
    let kind = if is_transient { Kind::Unavailable } else { Kind::Refused };
    Err(Error::new(kind, format!("answered {status}: {}", quote(&body))))
}

fn quote(body: &[u8]) -> String {
    let start = String::from_utf8_lossy(&body[..body.len().min(LONGEST_QUOTE)]);
    start.split_whitespace().collect::<Vec<_>>().join(" ")
}
