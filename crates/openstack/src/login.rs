//! The token, and the catalog that comes with it.

use std::time::{Duration, SystemTime};

use reqwest::Method;
use reqwest::header::HeaderValue;
use secrecy::ExposeSecret;
use serde_json::{Value, json};
use slipway_api::{Error, Kind, Result};

use crate::config::Identity;
use crate::transport::{REQUEST_LIMIT, Reply, Transport};
use crate::{CloudConfig, Object, Service};

const RENEWAL_MARGIN: Duration = Duration::from_secs(120);

pub(crate) struct Session {
    pub token: HeaderValue,
    pub project: Object,
    renew_at: Option<SystemTime>,
    catalog: Vec<Object>,
}

impl Session {
    fn new(reply: Reply) -> Result<Self> {
        let none = || {
            Error::refused(
                "the server at `auth_url` returned no token. Check that `auth_url` is Keystone's \
                 URL",
            )
        };
        let mut token = reply.headers.get("x-subject-token").cloned().ok_or_else(none)?;
        token.set_sensitive(true);
        let body = reply.body.child("token");
        // Measured on the server's clock, since ours may be off.
        let date = reply.headers.get("date").and_then(|date| date.to_str().ok());
        let now = date.and_then(|date| httpdate::parse_http_date(date).ok());
        let expiry = humantime::parse_rfc3339_weak(body.text("expires_at")).ok();
        let renew_at = expiry.map(|expiry| {
            let life =
                expiry.duration_since(now.unwrap_or_else(SystemTime::now)).unwrap_or_default();
            SystemTime::now() + life - RENEWAL_MARGIN.min(life / 2)
        });
        Ok(Self {
            token,
            project: body.child("project"),
            renew_at,
            catalog: body.children("catalog"),
        })
    }

    pub fn is_old(&self) -> bool {
        self.renew_at.is_some_and(|at| at < SystemTime::now())
    }

    fn is_for(&self, project: &Value) -> bool {
        let same =
            |key| project[key].as_str().map(|it| it.eq_ignore_ascii_case(self.project.text(key)));
        same("id").or(same("name")).unwrap_or_default()
    }

    pub fn endpoint(&self, service: Service, region: &str, interface: &str) -> Result<String> {
        let of_type = |kind| self.catalog.iter().filter(move |entry| entry.text("type") == kind);
        let entries = service.types().iter().copied().flat_map(of_type);
        let all: Vec<_> = entries.flat_map(|entry| entry.children("endpoints")).collect();
        let is_here =
            |it: &&Object| ["", it.text("region"), it.text("region_id")].contains(&region);
        let usable: Vec<_> =
            all.iter().filter(|it| it.text("interface") == interface).filter(is_here).collect();
        let mut offered: Vec<_> = all
            .iter()
            .map(|it| format!("{} in {}", it.text("interface"), it.text("region")))
            .collect();
        offered.sort();
        offered.dedup();
        let offered = if all.is_empty() { "none".into() } else { offered.join(", ") };
        match usable.first() {
            Some(first) if usable.iter().all(|other| other["region"] == first["region"]) => {
                Ok(first.field("url"))
            }
            Some(_) => Err(Error::refused(format!(
                "the service catalog lists {service:?} in several regions ({offered}). Set \
                 `region` to choose one"
            ))),
            None => Err(Error::refused(format!(
                "the service catalog has no {interface} endpoint for {service:?} in the region \
                 {region:?}. Available endpoints: {offered}"
            ))),
        }
    }
}

pub(crate) struct Login<'a> {
    pub transport: &'a Transport,
    pub config: &'a CloudConfig,
}

impl Login<'_> {
    pub async fn log_in(&self) -> Result<Session> {
        let project = self.config.project.as_ref();
        let session = match &self.config.identity {
            Identity::Password(login) => self.issue("password", login, project).await?,
            // It has a project of its own, and Keystone refuses it with any scope.
            Identity::Application(login) => {
                self.issue("application_credential", login, None).await?
            }
            Identity::Token(token) => {
                let token = token.expose_secret();
                let check =
                    self.transport.http.get(self.tokens_url()?).header("x-auth-token", token);
                let check = check.header("x-subject-token", token);
                let session = Session::new(self.ask_keystone(check, &Value::Null).await?)?;
                match project.filter(|project| !session.is_for(project)) {
                    Some(_) => self.issue("token", &json!({"id": token}), project).await?,
                    None => session,
                }
            }
        };
        if session.project.id().is_empty() {
            return Err(Error::refused(
                "the credentials are not scoped to a project. Set `tenant_name` or `tenant_id`",
            ));
        }
        if self.config.insists_on_project && project.is_some_and(|it| !session.is_for(it)) {
            let actual = session.project.text("name");
            return Err(Error::refused(format!(
                "the credentials belong to the project {actual}, but `tenant_name` or `tenant_id` \
                 names another project. Correct that argument, or use credentials for that \
                 project"
            )));
        }
        Ok(session)
    }

    async fn issue(&self, method: &str, login: &Value, project: Option<&Value>) -> Result<Session> {
        let mut body = json!({"auth": {"identity": {"methods": [method], method: login}}});
        if let Some(project) = project {
            body["auth"]["scope"] = json!({"project": project});
        }
        let request = self.transport.http.request(Method::POST, self.tokens_url()?).json(&body);
        Session::new(self.ask_keystone(request, &body).await?)
    }

    async fn ask_keystone(&self, request: reqwest::RequestBuilder, sent: &Value) -> Result<Reply> {
        let request = request.timeout(REQUEST_LIMIT);
        self.transport.exchange(Service::Keystone, request, sent).await.map_err(|error| match error
            .kind
        {
            // It is not the object of the call that is missing.
            Kind::Missing | Kind::Conflict => error.with_kind(Kind::Unauthenticated),
            // The call that needed the login has not been sent.
            Kind::Uncertain => error.with_kind(Kind::Unavailable),
            _ => error,
        })
    }

    fn tokens_url(&self) -> Result<String> {
        Ok(format!("{}/auth/tokens", Service::Keystone.roots(&self.config.auth_url)?.0))
    }
}
