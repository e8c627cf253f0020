//! Where releases come from.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use slipway_api::http::HttpSettings;
use slipway_api::{Error, Kind, Result};
use slipway_images::{Checksum, Fetch, Fetched, Source};
use slipway_wait::Deadline;
use tokio::sync::{Mutex, OnceCell};
use url::Url;

use crate::K3sVersion;

pub const RELEASE_URL: &str = "https://github.com/k3s-io/k3s/releases/download";
pub const CHANNEL_URL: &str = "https://update.k3s.io/v1-release/channels";
const CHECK_LIMIT: Duration = Duration::from_secs(8);
const CHANNEL_LIMIT: Duration = Duration::from_secs(30);

/// The first node that needs a file gets it, and the others wait.
type Download = Arc<OnceCell<Arc<Fetched>>>;

/// A mirror and a channel server, and what they have already given to this process.
pub struct Releases {
    mirror: Source,
    channels: Url,
    resolved: Mutex<BTreeMap<String, K3sVersion>>,
    fetched: Mutex<BTreeMap<(K3sVersion, String), Download>>,
}

impl Releases {
    /// `mirror` is a URL, or a folder on this machine. Either has a folder for each version.
    pub fn new(mirror: &str, channels: &str) -> Result<Self> {
        let is_web = |url: &Url| matches!(url.scheme(), "http" | "https");
        let Some(channels) = Url::parse(channels.trim()).ok().filter(is_web) else {
            return Err(Error::invalid(
                "the channel server's URL must start with http:// or https://",
            ));
        };
        let mirror = mirror.trim().parse()?;
        Ok(Self { mirror, channels, resolved: Mutex::default(), fetched: Mutex::default() })
    }

    /// The URL of a version's folder, unless the mirror is local. It may hold a password.
    pub fn url(&self, version: K3sVersion) -> Option<String> {
        match &self.mirror {
            Source::Url(url) => Some(below(url, &[&version.to_string()]).into()),
            Source::Path(_) => None,
        }
    }

    pub(crate) fn describe(&self, version: K3sVersion) -> String {
        format!("k3s {version} from {}", self.mirror)
    }

    /// Fails only if the mirror says that it has no such release. The nodes may reach a mirror that
    /// this machine does not.
    pub async fn check_exists(&self, version: K3sVersion) -> Result<()> {
        let (folder, list) = (version.to_string(), "sha256sum-amd64.txt");
        let is_missing = match &self.mirror {
            Source::Path(path) => !path.join(folder).join(list).exists(),
            Source::Url(url) => {
                let settings = HttpSettings { timeout: Some(CHECK_LIMIT), ..Default::default() };
                let reply = settings.client()?.head(below(url, &[&folder, list])).send().await;
                reply.is_ok_and(|it| it.status() == reqwest::StatusCode::NOT_FOUND)
            }
        };
        match is_missing {
            true => Err(Error::refused(format!("{} has no release {version}.", self.mirror))),
            false => Ok(()),
        }
    }

    /// Asks once for each channel, so that the nodes of one run agree.
    pub async fn resolve(&self, channel: &str) -> Result<K3sVersion> {
        let mut resolved = self.resolved.lock().await;
        if let Some(version) = resolved.get(channel) {
            return Ok(*version);
        }
        let url = below(&self.channels, &[channel]);
        let failed = |error: Error| {
            let at = Source::Url(url.clone());
            let what = format!("cannot look up the version of channel {channel} at {at}");
            error.with_kind(Kind::Failed).context(what)
        };
        let client = HttpSettings { timeout: Some(CHANNEL_LIMIT), ..Default::default() }.client();
        let reply = client.map_err(failed)?.get(url.clone()).send().await;
        let reply = reply.map_err(|cause| failed(cause.into()))?;
        let location = reply.headers().get("location").and_then(|it| it.to_str().ok());
        let last = location.and_then(|it| it.rsplit('/').next()).unwrap_or_default();
        let version = percent_encoding::percent_decode_str(last).decode_utf8_lossy().parse();
        let version = version.map_err(|_| {
            failed(Error::refused(format!(
                "the response ({}) does not redirect to a release",
                reply.status()
            )))
        })?;
        Ok(*resolved.entry(channel.into()).or_insert(version))
    }

    /// Gets a file of a release to this machine, once, and checks it against the release's list.
    pub(crate) async fn fetch(
        &self,
        version: K3sVersion,
        arch: &str,
        file: &str,
        deadline: &Deadline,
    ) -> Result<Arc<Fetched>> {
        let list = format!("sha256sum-{arch}.txt");
        let sums = self.fetch_once(version, &list, None, deadline).await?;
        let sums = tokio::fs::read_to_string(sums.path()).await.unwrap_or_default();
        let sum = slipway_input::text(&sums).lines().find_map(|line| {
            let (sum, name) = line.split_once(char::is_whitespace)?;
            (name.trim().trim_start_matches('*') == file).then_some(sum)
        });
        let unlisted = || format!("{list} of {} does not list {file}", self.describe(version));
        let checksum =
            Checksum::new("sha256", sum.ok_or_else(|| Error::new(Kind::Failed, unlisted()))?)?;
        self.fetch_once(version, file, Some(checksum), deadline).await
    }

    async fn fetch_once(
        &self,
        version: K3sVersion,
        file: &str,
        checksum: Option<Checksum>,
        deadline: &Deadline,
    ) -> Result<Arc<Fetched>> {
        let source = match &self.mirror {
            Source::Url(url) => Source::Url(below(url, &[&version.to_string(), file])),
            Source::Path(folder) => Source::Path(folder.join(version.to_string()).join(file)),
        };
        let cell = self.fetched.lock().await.entry((version, file.into())).or_default().clone();
        let request = Fetch { checksum, ..Fetch::new(source) };
        let fetch = || async { slipway_images::fetch(request, deadline).await.map(Arc::new) };
        Ok(cell.get_or_try_init(fetch).await?.clone())
    }
}

fn below(url: &Url, names: &[&str]) -> Url {
    let mut url = url.clone();
    // Some stores take a plus in a path for a space.
    let path = format!("{}/{}", url.path().trim_end_matches('/'), names.join("/"));
    url.set_path(&path.replace('+', "%2B"));
    url
}

pub fn check_channel(name: &str) -> Result<()> {
    let is_minor = name.strip_prefix("v1.").is_some_and(|minor| minor.parse::<u32>().is_ok());
    match is_minor || ["stable", "latest", "testing"].contains(&name) {
        true => Ok(()),
        false => Err(Error::invalid(format!(
            "{name:?} is not a k3s channel; use stable, latest, testing or a minor version such \
             as v1.34"
        ))),
    }
}
