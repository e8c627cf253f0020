//! A bare client for the cloud.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use reqwest::{Client, Method, RequestBuilder};
use serde_json::{Value, json};

use crate::Service;

/// Long enough for tests to look for it in logs.
pub(crate) const PASSWORD: &str = "password-of-the-lab";

/// One user's plain calls to the cloud, with no retries. Paths start after the API's version.
#[derive(Clone)]
pub struct CloudApi {
    /// A client and an origin for each of [`Service::ALL`].
    routes: Vec<(Client, String)>,
    token: String,
}

impl CloudApi {
    /// Logs `user` in to the project of the same name, past any proxy.
    pub(crate) async fn login(dir: &Path, user: &str) -> Result<Self> {
        let route = |service: Service| Ok((service.client(dir)?, service.origin().to_owned()));
        Self::over(Service::ALL.into_iter().map(route).collect::<Result<_>>()?, user).await
    }

    pub(crate) async fn over(routes: Vec<(Client, String)>, name: &str) -> Result<Self> {
        let api = Self { routes, token: String::new() };
        let user = json!({"name": name, "domain": {"id": "default"}, "password": PASSWORD});
        let body = json!({"auth": {
            "identity": {"methods": ["password"], "password": {"user": user}},
            "scope": {"project": {"name": name, "domain": {"id": "default"}}},
        }});
        let request = api.request(Service::Keystone, Method::POST, "auth/tokens").json(&body);
        let reply = request.send().await?.error_for_status()?;
        let token = reply.headers().get("x-subject-token").context("Keystone sent no token")?;
        Ok(Self { token: token.to_str()?.to_owned(), ..api })
    }

    pub fn token(&self) -> &str {
        &self.token
    }

    /// A request to finish by hand.
    pub fn request(&self, service: Service, method: Method, path: &str) -> RequestBuilder {
        let (client, origin) = &self.routes[service as usize];
        let url = format!("{origin}{}/{path}", service.version_path());
        let versions = "compute 2.79, volume 3.59, placement 1.17";
        let request = client.request(method, url).header("openstack-api-version", versions);
        request.header("accept", "application/json").header("x-auth-token", &self.token)
    }

    /// Returns the reply's JSON, or null if there is none. A status other than 2xx is an error.
    pub async fn call(
        &self,
        service: Service,
        method: Method,
        path: &str,
        body: Value,
    ) -> Result<Value> {
        let mut request = self.request(service, method.clone(), path);
        if method == Method::PATCH && service == Service::Glance {
            request =
                request.header("content-type", "application/openstack-images-v2.1-json-patch");
        }
        let reply = if body.is_null() { request } else { request.json(&body) }.send().await?;
        let (status, text) = (reply.status(), reply.text().await?);
        ensure!(status.is_success(), "{service:?} answered {method} {path} with {status}: {text}");
        Ok(serde_json::from_str(&text).unwrap_or_default())
    }

    pub async fn get(&self, service: Service, path: &str) -> Result<Value> {
        self.call(service, Method::GET, path, Value::Null).await
    }

    /// Posts `fields` wrapped in `key`, and returns the new object's ID.
    pub async fn create(
        &self,
        service: Service,
        path: &str,
        key: &str,
        fields: Value,
    ) -> Result<String> {
        let made = self.call(service, Method::POST, path, json!({key: fields})).await?;
        Ok(made[key]["id"].as_str().with_context(|| format!("the new {key} has no ID"))?.into())
    }

    /// Makes a public image of 1 MiB of zeros, which takes an administrator.
    pub async fn add_image(&self, name: &str) -> Result<String> {
        let image = json!({"name": name, "visibility": "public", "disk_format": "raw", "container_format": "bare"});
        let image = self.call(Service::Glance, Method::POST, "images", image).await?;
        let id = image["id"].as_str().context("the new image has no ID")?;
        let upload = self.request(Service::Glance, Method::PUT, &format!("images/{id}/file"));
        let upload = upload.header("content-type", "application/octet-stream");
        upload.body(vec![0; 1 << 20]).send().await?.error_for_status()?;
        Ok(id.to_owned())
    }
}
