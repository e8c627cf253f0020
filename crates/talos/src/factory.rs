//! A client for the Image Factory.

use std::sync::OnceLock;
use std::time::Duration;

use reqwest::header::{CONTENT_TYPE, LOCATION};
use reqwest::redirect::Policy;
use reqwest::{Client, RequestBuilder, Response, StatusCode};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use slipway_talos_config::Schematic;
use slipway_wait::Deadline;
use url::Url;

use crate::{Error, Kind, Result};

const CONNECT_LIMIT: Duration = Duration::from_secs(15);
/// These make three seconds of pauses: a factory that is down must not hold up a plan.
const RETRIES: u32 = 5;
const FIRST_PAUSE: Duration = Duration::from_millis(100);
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
pub struct Factory<'a>(pub &'a Url);

impl Factory<'_> {
    /// The URL without its login.
    pub fn name(&self) -> String {
        format!("{}{}", self.0.origin().ascii_serialization(), self.0.path().trim_end_matches('/'))
    }

    /// A factory that knows its caller adds an `owner` to a schematic, and so changes the ID.
    pub fn has_login(&self) -> bool {
        !self.0.username().is_empty()
    }

    /// Stores a schematic, which is safe to repeat, and returns its ID.
    pub async fn store(&self, schematic: &Schematic, deadline: &Deadline) -> Result<String> {
        #[derive(Deserialize)]
        struct Stored {
            id: String,
        }
        let request = client()?.post(self.url(&["schematics"]));
        let request = request.header(CONTENT_TYPE, "application/yaml");
        let request = request.body(schematic.canonical_text().to_owned());
        Ok(self.ask::<Stored>(request, deadline).await?.id)
    }

    /// The YAML of a stored schematic.
    pub async fn schematic(&self, id: &str, deadline: &Deadline) -> Result<String> {
        let body = self.fetch(client()?.get(self.url(&["schematics", id])), deadline).await?;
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
        let mut url = self.0.clone();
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
        let items: Option<_> = self.ask(client()?.get(self.url(path)), deadline).await?;
        Ok(items.unwrap_or_default())
    }

    async fn ask<T: DeserializeOwned>(
        &self,
        request: RequestBuilder,
        deadline: &Deadline,
    ) -> Result<T> {
        let body = self.fetch(request, deadline).await?;
        serde_json::from_slice(&body).map_err(|_| {
            let why =
                format!("{} does not answer as an Image Factory: {}", self.name(), quote(&body));
            Error::new(Kind::Refused, why)
        })
    }

    async fn fetch(&self, request: RequestBuilder, deadline: &Deadline) -> Result<Vec<u8>> {
        let wait = deadline.waiting_for(format!("the Image Factory at {}", self.name()));
        let mut failures = 0;
        loop {
            let copy = request.try_clone().expect("the body is no stream");
            match wait.race(send(copy)).await? {
                Ok(reply) => return Ok(reply),
                Err(error) if error.is_lasting() || failures == RETRIES => {
                    return Err(Error::new(error.kind, format!("{} {error}", self.name())));
                }
                Err(error) => tracing::info!("{} {error}", self.name()),
            }
            // The public factory is shared, so this backs off faster than a wait for a node.
            wait.race(tokio::time::sleep(FIRST_PAUSE * (1 << failures))).await?;
            failures += 1;
        }
    }
}

/// Made on first use, because loading the system's certificates is slow.
fn client() -> Result<&'static Client> {
    static CLIENT: OnceLock<Result<Client>> = OnceLock::new();
    let build = || {
        // A schematic may hold secrets, so it goes to no other host.
        let redirects = Policy::custom(|attempt| {
            let (first, next) = (&attempt.previous()[0], attempt.url());
            let is_safe = first.origin() == next.origin()
                || (first.host() == next.host() && next.scheme() == "https");
            let may_follow = is_safe && attempt.previous().len() <= MOST_REDIRECTS;
            if may_follow { attempt.follow() } else { attempt.stop() }
        });
        let builder = Client::builder()
            .user_agent(concat!("slipway/", env!("CARGO_PKG_VERSION")))
            .connect_timeout(CONNECT_LIMIT)
            .redirect(redirects);
        builder.build().map_err(unreachable)
    };
    CLIENT.get_or_init(build).as_ref().map_err(Clone::clone)
}

async fn send(request: RequestBuilder) -> Result<Vec<u8>> {
    let response = request.send().await.map_err(unreachable)?;
    let status = response.status();
    if let Some(place) = response.headers().get(LOCATION).filter(|_| status.is_redirection()) {
        let why = format!(
            "redirects to {place:?}. If that is the factory, use it in `image_factory_url`."
        );
        return Err(Error::new(Kind::Refused, why));
    }
    let body = read(response).await?;
    if status.is_success() {
        return Ok(body);
    }
    let may_pass = status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS;
    let kind = if may_pass { Kind::NotNow } else { Kind::Refused };
    Err(Error::new(kind, format!("answered {status}: {}", quote(&body))))
}

async fn read(mut response: Response) -> Result<Vec<u8>> {
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(unreachable)? {
        body.extend_from_slice(&chunk);
        if body.len() > LONGEST_REPLY {
            let why = format!("sent a reply of more than {} MiB", LONGEST_REPLY >> 20);
            return Err(Error::new(Kind::Refused, why));
        }
    }
    Ok(body)
}

fn quote(body: &[u8]) -> String {
    let start = String::from_utf8_lossy(&body[..body.len().min(LONGEST_QUOTE)]);
    start.split_whitespace().collect::<Vec<_>>().join(" ")
}

fn unreachable(error: reqwest::Error) -> Error {
    let error = error.without_url();
    let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |it| it.source());
    let deepest = causes.last().map(ToString::to_string).unwrap_or_default();
    Error::new(Kind::Unreachable, format!("cannot be reached: {deepest}"))
}
